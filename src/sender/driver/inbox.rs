//! Reads the storage slots that the modem announces, and deletes only this run's own messages and reports.

use std::collections::{BTreeSet, VecDeque};

use super::command::AtCommand;
use super::storage::{Store, Stores};
use super::{CommandResult, Driver, DriverState, Lifecycle};
use crate::base::time::Time;
use crate::event::Event;
use crate::protocol::at::{parse_decimal, split_fields};
use crate::protocol::pdu::{Deliver, Incoming};
use crate::sender::wire::Wire;

const MAX_QUEUED_SLOTS: usize = 512;
/// Receiving must not starve sending.
const MAX_READS_BETWEEN_SUBMISSIONS: u32 = 16;
const MAX_READ_RETRIES: u32 = 4;

/// A slot that a `+CMTI` or `+CDSI` URC has announced.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Slot {
    store: Store,
    index: u16,
    is_report: bool,
    retry_count: u32,
    announced_at: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum SlotContent {
    /// No PDU was returned, or it cannot be decoded.
    #[default]
    Unreadable,
    Own,
    Foreign,
}

#[derive(Debug, Default)]
pub struct Inbox {
    queued_slots: VecDeque<Slot>,
    current_slot: Option<Slot>,
    content: SlotContent,
    remaining_read_count: u32,
    /// The indexes that were read as occupied, and not deleted.
    occupied_indexes: BTreeSet<u16>,
    pub initial_used_count: Option<u32>,
    /// Describes the last command that failed to read an announced slot.
    read_failure: Option<String>,
    has_recounted: bool,
    /// An `inbox-blind` event has been recorded.
    pub is_unobservable: bool,
    /// The parts that a receiver has read. It is set once parts may arrive.
    pub arrivals: Option<Vec<(Deliver, Time)>>,
    /// The modem waits for `AT+CNMA` after each `+CMT` and `+CDS`.
    pub requires_acknowledgement: bool,
    is_acknowledgement_pending: bool,
}

impl Inbox {
    pub fn reset_read_quota(&mut self) {
        self.remaining_read_count = MAX_READS_BETWEEN_SUBMISSIONS;
    }

    pub fn mark_foreign(&mut self) {
        self.content = SlotContent::Foreign;
    }

    /// Abandons the current slot, because `command_line` did not return its PDU.
    pub fn fail_current_slot(&mut self, command_line: &[u8], result: CommandResult) {
        if self.current_slot.take().is_some() {
            let outcome = match result {
                CommandResult::Ok => "returned no PDU".to_owned(),
                CommandResult::Error(cause) => format!("failed ({})", cause.in_words()),
                CommandResult::Timeout => "timed out".to_owned(),
            };
            self.read_failure = Some(format!("{} {outcome}", String::from_utf8_lossy(command_line.trim_ascii())));
        }
    }

    #[inline]
    pub fn poll_command(&mut self, stores: &Option<Stores>) -> Option<AtCommand> {
        if self.is_acknowledgement_pending {
            self.is_acknowledgement_pending = false;
            return Some(AtCommand::AcknowledgeMessage);
        }
        if self.current_slot.is_none() && self.remaining_read_count > 0 {
            self.current_slot = Some(self.queued_slots.pop_front()?);
            self.remaining_read_count -= 1;
        }
        let slot = self.current_slot?;
        self.content = SlotContent::Unreadable;
        Some(match stores.filter(|stores| stores.selection.get_read_store() != slot.store) {
            Some(stores) => AtCommand::SelectReadStore(stores.selection.with_read_store(slot.store).to_short_form()),
            None => AtCommand::ReadMessage { index: slot.index, keep_unread: true },
        })
    }
}

impl Driver {
    /// Starts to track status reports for the submissions that request one. The driver must be idle.
    pub fn enable_reports(&mut self, wire: &mut Wire<'_>) {
        self.config.delivery_reports = true;
        self.tracker.enable_reports();
        self.repeat_setup(wire);
    }

    pub fn tracks_reports(&self) -> bool {
        self.config.delivery_reports
    }

    /// Handles the parameters of a `+CMTI` or `+CDSI` URC.
    pub(super) fn handle_storage_urc(&mut self, wire: &mut Wire<'_>, is_report: bool, value: &[u8]) {
        let is_tracked = if is_report { self.config.delivery_reports } else { self.config.loopback };
        if !is_tracked || self.tracker.get_submission_count() == 0 && self.inbox.arrivals.is_none() {
            return;
        }
        let store = split_fields(value).next().and_then(Store::parse);
        let index = split_fields(value).nth(1).and_then(parse_decimal).and_then(|index| u16::try_from(index).ok());
        let Some((store, index)) = store.zip(index) else {
            self.inbox.read_failure = Some("its URC names no valid store and index".to_owned());
            return;
        };
        let slot = Slot { store, index, is_report, retry_count: 0, announced_at: wire.now() };
        let queue = &mut self.inbox.queued_slots;
        let is_queued = queue.iter().any(|queued| *queued == Slot { announced_at: queued.announced_at, ..slot });
        if queue.len() < MAX_QUEUED_SLOTS && !is_queued {
            queue.push_back(slot);
        }
        self.schedule_poll(wire);
    }

    /// Wakes an idle driver, since new input may require a command or end the wait for deliveries.
    fn schedule_poll(&mut self, wire: &Wire<'_>) {
        if self.state == DriverState::Idle {
            self.inbox.reset_read_quota();
            self.deadline = Some(wire.now());
        }
    }

    pub(super) fn handle_pdu(&mut self, wire: &mut Wire<'_>, hex: &[u8], is_stored: bool) {
        let Some(Ok(incoming)) = self.config.tracks_delivery().then(|| Incoming::from_modem_hex(hex)) else { return };
        let received_at = self.inbox.current_slot.filter(|_| is_stored).map_or(wire.now(), |slot| slot.announced_at);
        let is_report = matches!(incoming, Incoming::Report(_));
        let is_own = match (incoming, &mut self.inbox.arrivals) {
            (Incoming::Deliver(deliver), Some(arrivals)) => {
                arrivals.push((deliver, received_at));
                true
            }
            (incoming, _) => self.tracker.handle_incoming(wire, incoming, received_at),
        };
        if is_stored {
            self.inbox.content = if is_own { SlotContent::Own } else { SlotContent::Foreign };
        } else if self.inbox.requires_acknowledgement && (is_own || is_report) {
            // A foreign message is not acknowledged, so that the service centre keeps it for the SIM's owner.
            self.inbox.is_acknowledgement_pending = true;
        }
        self.schedule_poll(wire);
    }

    pub(super) fn handle_inbox_result(&mut self, wire: &mut Wire<'_>, command: AtCommand, result: CommandResult) {
        let next_command = match command {
            AtCommand::SelectReadStore(selection) => {
                let store = selection.get_read_store();
                let long_form = self.storage.current.map(|stores| stores.selection.with_read_store(store));
                if self.apply_store_selection(selection, result) {
                    None
                } else if let Some(long_form) = long_form.filter(|&long_form| long_form != selection) {
                    Some(AtCommand::SelectReadStore(long_form))
                } else {
                    self.handle_read_failure(result);
                    None
                }
            }
            AtCommand::ReadMessage { index, keep_unread } => self.handle_read_result(wire, index, keep_unread, result),
            AtCommand::DeleteMessage(index) if result == CommandResult::Ok => {
                self.inbox.occupied_indexes.remove(&index);
                None
            }
            AtCommand::RecountStores => {
                self.update_stores();
                self.diagnose_missing_arrivals(wire);
                None
            }
            _ => None,
        };
        match next_command {
            Some(command) => self.schedule_command(wire, command),
            None => self.start_next_action(wire),
        }
    }

    /// Returns the command that must follow at once, if any.
    fn handle_read_result(
        &mut self,
        wire: &mut Wire<'_>,
        index: u16,
        keep_unread: bool,
        result: CommandResult,
    ) -> Option<AtCommand> {
        let slot = self.inbox.current_slot?;
        let content = self.inbox.content;
        if content != SlotContent::Unreadable && slot.store != Store::STATUS_REPORTS {
            self.inbox.occupied_indexes.insert(index);
        }
        let has_header = self.exchange.response.is_some();
        let is_busy = matches!(result, CommandResult::Error(cause) if cause.is_busy());
        match content {
            SlotContent::Own => {
                self.inbox.current_slot = None;
                return Some(AtCommand::DeleteMessage(index));
            }
            _ if keep_unread && result != CommandResult::Ok && !is_busy => {
                return Some(AtCommand::ReadMessage { index, keep_unread: false });
            }
            SlotContent::Unreadable if (has_header || is_busy) && slot.retry_count < MAX_READ_RETRIES => {
                self.inbox.current_slot = Some(Slot { retry_count: slot.retry_count + 1, ..slot });
                if is_busy {
                    // `schedule_command` measures the command gap from this time.
                    self.last_result_at = wire.now() + super::SETTLE_TIME.times(2 << slot.retry_count);
                }
            }
            _ if self.redirect_to_report_store() => {}
            SlotContent::Foreign => self.inbox.current_slot = None,
            SlotContent::Unreadable if has_header => {
                self.inbox.current_slot = None;
                self.report_unobservable(wire, "a message was announced, but its PDU could not be read");
            }
            SlotContent::Unreadable => self.handle_read_failure(result),
        }
        None
    }

    fn handle_read_failure(&mut self, result: CommandResult) {
        if !self.redirect_to_report_store() {
            self.inbox.fail_current_slot(&self.command_line, result);
        }
    }

    /// Some modems announce a report in one store and write it to `SR`. Returns whether that store is yet to be read.
    fn redirect_to_report_store(&mut self) -> bool {
        match &mut self.inbox.current_slot {
            Some(slot) if slot.is_report && slot.store != Store::STATUS_REPORTS && self.storage.current.is_some() => {
                slot.store = Store::STATUS_REPORTS;
                true
            }
            _ => false,
        }
    }

    /// Decides whether a missing loop-back message may be in the store, so that it must not be counted as lost.
    fn diagnose_missing_arrivals(&mut self, wire: &mut Wire<'_>) {
        let inbox = &mut self.inbox;
        // A receiver goes on to read the queued slots, so they hide no arrival.
        let queued_count = if inbox.arrivals.is_some() { inbox.queued_slots.len() } else { 0 };
        let known_count = (inbox.occupied_indexes.len() + queued_count) as u32;
        let unknown_count = self.storage.current.map(|stores| stores.used_count.saturating_sub(known_count));
        let has_unread_slots = unknown_count.zip(inbox.initial_used_count).map(|(count, initial)| count > initial);
        // A receiver may be asked again, and must not report the same slots twice.
        inbox.initial_used_count = inbox.initial_used_count.max(unknown_count);
        let reason = match (inbox.read_failure.take(), has_unread_slots) {
            (Some(failure), Some(true) | None) => format!("a message was announced, but could not be read: {failure}"),
            _ if self.storage.current.is_some_and(Stores::is_full) => "the modem's message store filled up".to_owned(),
            (None, Some(true)) => "messages arrived unannounced and remain in the store; the modem restarted, or \
                                   sends its URCs to another port"
                .to_owned(),
            _ => return,
        };
        self.report_unobservable(wire, &reason);
    }

    /// Records, once per run, that the absence of an arrival or a report is no evidence.
    pub(super) fn report_unobservable(&mut self, wire: &mut Wire<'_>, reason: &str) {
        if self.config.tracks_delivery() && !self.inbox.is_unobservable {
            self.inbox.is_unobservable = true;
            wire.record_event(Event::InboxUnobservable { reason: reason.to_owned() });
        }
    }

    /// `finished_at` is the time at which the last submission ended.
    pub(super) fn wait_for_deliveries(&mut self, wire: &mut Wire<'_>, finished_at: Time) {
        let max_wait = self.config.delivery_wait;
        let deadline = finished_at + self.tracker.get_wait_time(max_wait);
        if !self.inbox.queued_slots.is_empty() && self.tracker.is_waiting() && wire.now() < finished_at + max_wait {
            self.inbox.reset_read_quota();
            self.set_state(DriverState::Idle, Some(wire.now()));
        } else if wire.now() < deadline && (self.config.delivery_reports || !self.inbox.is_unobservable) {
            self.set_state(DriverState::Idle, Some(deadline));
        } else {
            if !self.config.loopback
                && self.tracker.has_missing_deliveries()
                && let Some(failure) = self.inbox.read_failure.take()
            {
                self.report_unobservable(wire, &format!("a report was announced, but could not be read: {failure}"));
            }
            self.lifecycle = Lifecycle::Closing;
            self.start_next_action(wire);
        }
    }

    /// The next command before exit. A missing arrival counts as lost only after the store has been recounted.
    pub(super) fn poll_closing_command(&mut self) -> Option<AtCommand> {
        let has_missing_arrivals = self.config.loopback && self.tracker.has_missing_deliveries();
        if has_missing_arrivals && self.lifecycle == Lifecycle::Closing && !self.inbox.has_recounted {
            self.inbox.has_recounted = true;
            return Some(AtCommand::RecountStores);
        }
        self.saved_settings.get_next().map(AtCommand::Restore)
    }

    /// The arrivals and reports since the last call, each with the index of its submission.
    /// None are retained before the first call.
    pub fn take_received(&mut self) -> Vec<(Incoming, usize)> {
        self.tracker.take_received()
    }

    /// The index that the latest submission has in `take_received`.
    pub fn get_last_submission_index(&self) -> Option<usize> {
        self.tracker.get_submission_count().checked_sub(1)
    }
}
