//! One file for each property, with its [`PropertySpec`] and its check.

use super::handset::GarbledMessage;
use super::identical::{IdenticalGroups, MessageIndex};
use super::inbound::InboundTracker;
use super::message_table::{MessageRecord, NetworkCoverage};
use super::run_state::{EventEffects, RunState};
use super::violation::ViolationLog;
use super::{Properties, Property, Totals};
use crate::config::run_config::RunConfig;
use crate::config::scenario::MessageId;
use crate::event::{RecordRef, State};

/// When a property applies.
#[derive(Clone, Copy)]
pub struct PropertySpec {
    /// Whether a violation fails a run whose rules do not name the property.
    pub is_enforced_by_default: fn(&RunConfig) -> bool,
    /// Returns why a run with this configuration cannot check the property at all.
    pub get_unchecked_reason: fn(&RunConfig) -> Option<&'static str>,
    /// Returns why the check has marked the property as not checked for some real message.
    pub get_unproven_reason: fn(&RunConfig) -> &'static str,
    /// Returns whether a run on a real modem can show that the property holds.
    pub is_decidable_on_bench: fn(&RunConfig) -> bool,
    /// Whether it is checked for a served program, whose messages and verdicts are not known.
    pub is_checked_without_queue: bool,
    /// Whether only some runs have anything to check. Its check then adds it to `Totals::exercised`, or to
    /// `Totals::unchecked` if it cannot decide. A summary lists it only if either has happened.
    pub is_conditional: bool,
}

impl PropertySpec {
    /// A property that is always enforced, and that the AT traffic alone decides.
    const DEFAULT: PropertySpec = PropertySpec {
        is_enforced_by_default: |_| true,
        get_unchecked_reason: |_| None,
        get_unproven_reason: |config| match config.tracks_delivery() {
            _ if config.external_sender.is_some() || config.bench.is_none() => {
                "what the real network accepted is not known"
            }
            false => "on a real modem this takes --loopback or --delivery-reports, or --receiver",
            true => "some real submission has no arrival or report, which proves nothing",
        },
        is_decidable_on_bench: |_| true,
        is_checked_without_queue: false,
        is_conditional: false,
    };

    /// A property that depends on what the network accepted.
    const NEEDS_NETWORK_TRUTH: PropertySpec =
        PropertySpec { is_decidable_on_bench: |config| config.tracks_delivery(), ..PropertySpec::DEFAULT };
}

/// The run after its last event.
pub struct FinalState<'a> {
    pub run: &'a RunState,
    pub index: &'a MessageIndex<'a>,
    /// Empty if the sender announces its attempts.
    pub identical: &'a IdenticalGroups,
    pub garbled_messages: &'a [GarbledMessage],
    /// The run was not stopped and its log is not truncated, so every message must have a verdict.
    pub is_complete: bool,
}

impl FinalState<'_> {
    /// Whether the sender ran for long enough, and had a usable SIM, to handle the inbound message at `index`.
    fn has_had_time_for(&self, inbound: &InboundTracker, index: usize) -> bool {
        let lasting_faults = &self.run.lasting_faults;
        self.is_complete
            && !self.run.has_sender_failed
            && !lasting_faults.is_sim_unusable
            && !inbound.is_past_deadline(index, lasting_faults)
    }
}

/// The final state of one message.
pub struct MessageResult<'a> {
    pub id: MessageId,
    pub record: &'a MessageRecord,
    pub coverage: NetworkCoverage,
    /// The state that the sender reported, or else `Unknown` for a started message and `Skipped` for any other.
    pub state: State,
}

/// The check of one property. Its methods are called in the order in which they are declared.
trait PropertyCheck: Default {
    const SPEC: PropertySpec = PropertySpec::DEFAULT;

    /// Starts a scenario.
    fn reset(&mut self) {
        *self = Self::default();
    }

    /// Handles each event, after `run` has been updated with it. Mark it `#[inline(always)]`, so that each call site that
    /// records an event compiles only the arm for that event.
    #[inline(always)]
    fn handle_event(
        &mut self,
        _record: RecordRef<'_>,
        _effects: EventEffects,
        _run: &RunState,
        _log: &mut ViolationLog,
    ) {
    }

    fn check_scenario(&mut self, _state: &FinalState<'_>, _log: &mut ViolationLog, _totals: &mut Totals) {}

    #[inline(always)]
    fn check_message(
        &mut self,
        _message: &MessageResult<'_>,
        _state: &FinalState<'_>,
        _log: &mut ViolationLog,
        _totals: &mut Totals,
    ) {
    }
}

/// Maps each variant of [`Property`] to the `Check` of a module. A missing variant is a compile error.
macro_rules! register_checks {
    ($($property:ident => $module:ident,)+) => {
        #[derive(Debug, Default)]
        pub struct AllChecks {
            $($module: $module::Check,)+
        }

        impl Property {
            pub(crate) fn get_spec(self) -> PropertySpec {
                match self {
                    $(Property::$property => $module::Check::SPEC,)+
                }
            }
        }

        impl AllChecks {
            pub fn reset(&mut self) {
                $(self.$module.reset();)+
            }

            #[inline(always)]
            pub fn handle_event(&mut self, record: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
                $(self.$module.handle_event(record.assert_variant(), effects, run, log);)+
            }

            pub fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
                $(self.$module.check_scenario(state, log, totals);)+
            }

            #[inline]
            pub fn check_message(
                &mut self,
                message: &MessageResult<'_>,
                state: &FinalState<'_>,
                log: &mut ViolationLog,
                totals: &mut Totals,
            ) {
                $(self.$module.check_message(message, state, log, totals);)+
            }
        }
    };
}

mod at_most_once;
mod attempt_cap;
mod delivered;
mod fifo;
mod intact;
mod no_false_delivered;
mod no_false_failure;
mod no_false_sent;
mod no_loss;
mod no_resend;
mod progress;
mod protocol;
mod receive_once;
mod reply_once;
mod send_delay;
mod settled;

// Violations that one event or message causes are listed in this order.
register_checks! {
    NoLoss => no_loss,
    Settled => settled,
    NoResend => no_resend,
    AttemptCap => attempt_cap,
    Intact => intact,
    Protocol => protocol,
    NoFalseSent => no_false_sent,
    NoFalseFailure => no_false_failure,
    AtMostOnce => at_most_once,
    Delivered => delivered,
    NoFalseDelivered => no_false_delivered,
    ReplyOnce => reply_once,
    ReceiveOnce => receive_once,
    SendDelay => send_delay,
    Progress => progress,
    Fifo => fifo,
}

/// Returns the properties whose violation fails a run.
pub fn get_enforced_properties(config: &RunConfig) -> Properties {
    let rules = &config.rules;
    let is_default = |property: Property| (property.get_spec().is_enforced_by_default)(config);
    let is_enforced = |property: &Property| {
        rules.require.contains(property) || is_default(*property) && !rules.allow.contains(property)
    };
    Properties::all().iter().filter(is_enforced).collect()
}
