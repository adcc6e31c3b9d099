//! Inbound messages and status reports: their routing, indication and acknowledgement (TS 27.005 3.4.1 and 3.4.4).

use std::collections::VecDeque;

use super::storage::StoredMessage;
use super::{HeaderFormat, IndicationSettings, MessageContent, MessageStatus, SimModem, StorageRole};
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::MessageStore;
use crate::config::scenario::IncomingMessage;
use crate::event::{Event, Side};
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Incoming, UserData};
use crate::sim::network::create_filler_part;

const ACKNOWLEDGEMENT_TIMEOUT: Span = Span::secs(15);
/// The delay before the SMSC retries a message that the host has rejected with `+CNMA=2`.
const REDELIVERY_DELAY: Span = Span::secs(60);
/// Beyond this, the oldest indication is discarded.
const BUFFERED_INDICATIONS_MAX: usize = 256;
/// The most held parts that the SMSC retries at once. No store takes more, so further retries would only cost time.
const REDELIVERED_PARTS_MAX: usize = 256;
const NO_ACKNOWLEDGEMENT_EXPECTED: Cause = Cause::Cms(340);

#[derive(Default)]
pub struct IndicationState {
    /// URCs that wait for command state, or for a `+CNMI` mode above 0.
    buffer: VecDeque<BufferedIndication>,
    pending_acknowledgement: Option<Box<PendingAcknowledgement>>,
}

struct BufferedIndication {
    urc: Vec<u8>,
    /// The message in `urc`, if it is neither stored nor in `pending_acknowledgement`.
    unstored_message: Option<Incoming>,
}

struct PendingAcknowledgement {
    deadline: Time,
    message: Incoming,
}

impl IndicationState {
    #[inline]
    pub fn get_acknowledgement_deadline(&self) -> Option<Time> {
        self.pending_acknowledgement.as_ref().map(|pending| pending.deadline)
    }

    pub fn check_acknowledgement_expected(&self) -> Result<(), Cause> {
        self.pending_acknowledgement.as_ref().map(drop).ok_or(NO_ACKNOWLEDGEMENT_EXPECTED)
    }
}

/// What the modem does with an inbound message or status report.
enum Route {
    /// Writes it in a `+CMT` or `+CDS` URC, and does not store it.
    Direct,
    /// Stores it in `store`. If `indicated_store` is given, a `+CMTI` or `+CDSI` URC names that store.
    Store {
        store: MessageStore,
        indicated_store: Option<MessageStore>,
    },
    Discard,
}

/// Whether `<mt>` routes a message with this coding scheme to the host (TS 27.005 3.4.1, table 2).
fn is_routed_directly(message_routing: u8, data: &UserData) -> bool {
    // Coding groups 1101 and 1110 are "message waiting indication: store message" (TS 23.038 clause 4).
    let must_be_stored = data.class() == Some(2) || matches!(data.dcs() >> 4, 0b1101 | 0b1110);
    match message_routing {
        2 => !must_be_stored,
        3 => data.class() == Some(3),
        _ => false,
    }
}

impl SimModem<'_> {
    /// Sends a message to the simulated SIM.
    pub fn inject_message(&mut self, now: Time, message: &IncomingMessage) {
        self.network.schedule_message(now, message);
    }

    /// Delivers a message or status report that the real modem has received.
    pub fn handle_real_incoming(&mut self, now: Time, incoming: Incoming) {
        self.network.schedule_delivery(now, incoming);
    }

    /// The number of inbound parts that are in transit, or that the SMSC holds because the modem rejected them.
    pub fn count_undelivered_parts(&self) -> usize {
        self.network.count_undelivered_parts()
    }

    /// When the network next tries to deliver an inbound part or a status report.
    pub fn get_next_delivery_time(&self) -> Option<Time> {
        self.network.get_next_delivery_time()
    }

    #[inline(never)]
    pub(super) fn receive_due_messages(&mut self, now: Time, recorder: &mut Recorder) {
        if !self.has_coverage(now) && !self.is_shut_down() {
            return self.network.postpone_due_parts(now, &self.faults.profile.network);
        }
        while let Some(incoming) = self.network.take_due_delivery(now) {
            if self.network.scenario_parts.take_full_store_flag(&incoming) {
                self.fill_receive_store(now);
            }
            if !self.receive_part(now, &incoming) {
                self.network.hold_rejected_part(incoming);
            } else if let Some(incoming) = self.network.scenario_parts.complete_part(&incoming) {
                recorder.record_event(now, Side::Sim, Event::Inbound { incoming });
            }
        }
    }

    /// Returns false if the modem rejects `incoming`.
    fn receive_part(&mut self, now: Time, incoming: &Incoming) -> bool {
        match self.select_route(incoming) {
            _ if self.is_shut_down() => false,
            Route::Direct => self.deliver_directly(now, incoming),
            Route::Store { store, indicated_store } => self.store_incoming(now, incoming, store, indicated_store),
            Route::Discard => true,
        }
    }

    /// Receives unrelated messages until the store is full, unless the host has inbound messages routed to it.
    #[cold]
    fn fill_receive_store(&mut self, now: Time) {
        let filler = create_filler_part(now);
        while matches!(self.select_route(&filler), Route::Store { .. }) && self.receive_part(now, &filler) {}
    }

    /// Discards the indications at a restart. The SMSC delivers again what the host has not received or acknowledged.
    pub(super) fn discard_indications(&mut self, now: Time) {
        let unacknowledged = self.indications.pending_acknowledgement.take().map(|pending| pending.message);
        let unwritten = self.indications.buffer.drain(..).filter_map(|indication| indication.unstored_message);
        for incoming in unacknowledged.into_iter().chain(unwritten) {
            self.network.schedule_delivery(now, incoming);
        }
        self.network.redeliver_held_parts(now, REDELIVERED_PARTS_MAX);
    }

    fn select_route(&self, incoming: &Incoming) -> Route {
        let IndicationSettings { message_routing, report_routing, .. } = self.settings.indications;
        let receive_store = self.storage.get_selected_store(StorageRole::Receive);
        match incoming {
            Incoming::Report(_) => match report_routing {
                0 => Route::Discard,
                1 => Route::Direct,
                _ => {
                    let store = self.behavior.status_report_store.unwrap_or(receive_store);
                    Route::Store { store, indicated_store: Some(receive_store) }
                }
            },
            Incoming::Deliver(deliver) if is_routed_directly(message_routing, &deliver.data) => Route::Direct,
            Incoming::Deliver(deliver) => {
                // Class 2 is SIM-specific, whatever `<mem3>` is (TS 23.038 clause 4).
                let store = if deliver.data.class() == Some(2) { MessageStore::Sim } else { receive_store };
                Route::Store { store, indicated_store: (message_routing != 0).then_some(store) }
            }
        }
    }

    fn deliver_directly(&mut self, now: Time, incoming: &Incoming) -> bool {
        if self.indications.pending_acknowledgement.is_some() {
            return false;
        }
        let prefix = if matches!(incoming, Incoming::Report(_)) { b"+CDS: " } else { b"+CMT: " };
        let text = self.format_message(&MessageContent::Incoming(incoming.clone()), HeaderFormat::Indication);
        let needs_acknowledgement = self.settings.message_service == 1;
        let unstored_message = (!needs_acknowledgement).then(|| incoming.clone());
        self.queue_indication(now, BufferedIndication { urc: [prefix.as_slice(), &text].concat(), unstored_message });
        if needs_acknowledgement {
            let pending = PendingAcknowledgement { deadline: now + ACKNOWLEDGEMENT_TIMEOUT, message: incoming.clone() };
            self.indications.pending_acknowledgement = Some(Box::new(pending));
        }
        true
    }

    fn store_incoming(
        &mut self,
        now: Time,
        incoming: &Incoming,
        store: MessageStore,
        indicated_store: Option<MessageStore>,
    ) -> bool {
        let Some(index) = self.storage.insert_message(store, StoredMessage::from_incoming(incoming.clone())) else {
            return false;
        };
        if let Some(indicated_store) = indicated_store {
            let name = if matches!(incoming, Incoming::Report(_)) { "+CDSI" } else { "+CMTI" };
            let urc = format!("{name}: \"{indicated_store}\",{index}").into_bytes();
            self.queue_indication(now, BufferedIndication { urc, unstored_message: None });
        }
        true
    }

    fn queue_indication(&mut self, now: Time, indication: BufferedIndication) {
        if self.behavior.suppresses_indications {
            return;
        }
        if self.indications.buffer.len() == BUFFERED_INDICATIONS_MAX {
            self.indications.buffer.pop_front();
        }
        self.indications.buffer.push_back(indication);
        self.flush_indications(now);
    }

    #[inline]
    pub(super) fn flush_indications(&mut self, now: Time) {
        if !self.indications.buffer.is_empty()
            && self.state.is_command()
            && (self.settings.indications.mode != 0 || self.get_vendor_spec().sms.ignores_indication_mode)
        {
            self.write_buffered_indications(now);
        }
    }

    #[inline(never)]
    fn write_buffered_indications(&mut self, now: Time) {
        while let Some(indication) = self.indications.buffer.pop_front() {
            self.write_line(now, &[&indication.urc]);
        }
    }

    /// Rejects the message, which the SMSC sends again, and disables direct routing with no URC.
    #[cold]
    pub(super) fn handle_acknowledgement_timeout(&mut self, now: Time) {
        self.settings.indications.message_routing = 0;
        self.settings.indications.report_routing = 0;
        if let Some(pending) = self.indications.pending_acknowledgement.take() {
            self.network.schedule_delivery(now, pending.message);
        }
        self.network.redeliver_held_parts(now, REDELIVERED_PARTS_MAX);
    }

    pub(in crate::sim) fn acknowledge_message(&mut self, now: Time, is_positive: bool) -> Result<(), Cause> {
        let pending = self.indications.pending_acknowledgement.take().ok_or(NO_ACKNOWLEDGEMENT_EXPECTED)?;
        if !is_positive {
            self.network.schedule_delivery(now + REDELIVERY_DELAY, pending.message);
        }
        self.network.redeliver_held_parts(now, 1);
        Ok(())
    }

    pub(in crate::sim) fn set_indications(&mut self, now: Time, settings: IndicationSettings) {
        self.settings.indications = settings;
        if settings.mode != 0 && settings.buffer_policy == 1 {
            self.indications.buffer.clear();
        }
        if settings.mode != 0 && settings.message_routing == 2 {
            // The parts that a full store rejected need no storage now.
            self.network.redeliver_held_parts(now, BUFFERED_INDICATIONS_MAX);
        }
    }

    /// Deletes the matching messages of the read store. The SMSC retries one held part for each.
    pub(in crate::sim) fn delete_messages(&mut self, now: Time, predicate: impl Fn(u32, MessageStatus) -> bool) {
        let deleted_count = self.storage.delete_messages(predicate);
        self.network.redeliver_held_parts(now, deleted_count);
    }
}
