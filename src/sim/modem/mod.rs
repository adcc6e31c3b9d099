//! The simulated modem's state machine and its components.

mod body_input;
mod call;
mod charset;
mod crash;
mod forwarding;
mod indications;
mod input;
mod journal;
mod message_format;
mod output;
mod power;
mod prompt;
mod real_time_clock;
mod registration;
mod reply;
mod response;
mod settings;
mod signalling;
mod sim_card;
mod state;
mod storage;
mod submit;
mod submit_result;
mod text_mode;
mod timer;
mod ussd;

pub(super) use body_input::{BodyFormat, TextSend};
pub(super) use call::{Call, CallEnd, CallStatus};
pub(super) use charset::Charset;
pub(super) use message_format::HeaderFormat;
pub use power::PowerInput;
pub(super) use real_time_clock::RealTimeClock;
pub(super) use registration::{AccessTechnology, Domain};
pub(super) use settings::{DEFAULT_SMSC_ADDRESS, IndicationSettings, Settings};
pub(super) use sim_card::{LockState, PIN_TRIES, PUK_TRIES, PhoneBookEntry};
pub(super) use storage::{MessageContent, MessageStatus, StorageRole};
pub(super) use text_mode::TextModeHeader;

use std::cell::RefCell;
use std::rc::Rc;

use super::commands::{CommandIndex, VendorSpec, get_vendor_spec};
use super::faults::{FaultInjector, FaultScript};
use super::network::Network;
use crate::base::limits;
use crate::base::rng::{Rng, Seed};
use crate::base::time::Time;
use crate::config::profile::{CallConfig, CommandOverride, ModemBehavior, Outcome, UssdConfig, is_default};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Matcher, MessageId, PartAttributor, Scenario};
use crate::protocol::at::Cause;
use crash::CrashState;
use indications::IndicationState;
use input::InputState;
use journal::NetworkJournal;
use output::OutputQueue;
use power::PowerState;
use prompt::PromptState;
use reply::ReplyMatcher;
use signalling::SignallingState;
use sim_card::SimCardState;
use state::ModemState;
use storage::MessageStorage;
use submit::SubmissionState;

pub(super) const INVALID_PDU_PARAMETER: Cause = Cause::Cms(304);
pub(super) const INVALID_TEXT_PARAMETER: Cause = Cause::Cms(305);
pub(super) const INVALID_MEMORY_INDEX: Cause = Cause::Cms(321);

// The keys of the components' random generators. Changing one changes the run that every seed generates.
const OUTPUT_RNG_KEY: u64 = 1;
const NETWORK_RNG_KEY: u64 = 2;
const SIM_CARD_RNG_KEY: u64 = 3;

/// The kind of output that `poll_output` returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModemOutput {
    Bytes,
    PortLost,
    PortRestored,
    /// The sender must be killed now, and started again.
    SenderCrash,
}

/// A modem with its SIM and network.
///
/// Call `handle_bytes` with the host's input, and `handle_timeout` at the time that `poll_timeout` gives. After either
/// call, drain `poll_output` and call `poll_timeout` again.
pub struct SimModem<'s> {
    pub(super) behavior: ModemBehavior,
    pub(super) commands: &'static CommandIndex,
    pub(super) command_overrides: &'s [CommandOverride],
    /// The unknown commands that have been recorded. `None` for an in-process sender, which probes for commands.
    pub(super) unknown_commands: Option<Vec<String>>,
    pub(super) settings: Settings,
    /// What `AT&W` has stored.
    pub(super) saved_settings: Option<Box<Settings>>,
    pub(super) power: PowerState,
    pub(super) sim_card: SimCardState,
    pub(super) storage: MessageStorage,
    pub(super) submission: SubmissionState,
    pub(super) network: Network,
    /// For draws that belong to no message, such as the choice of a URC.
    pub(super) rng: Rng,
    state: ModemState,
    input: InputState,
    output: OutputQueue,
    indications: IndicationState,
    signalling: SignallingState,
    calls: &'s CallConfig,
    ussd: &'s UssdConfig,
    /// Only a modem with a control socket has one.
    journal: Option<Box<NetworkJournal>>,
    faults: FaultInjector<'s>,
    matcher: Matcher<'s>,
    replies: ReplyMatcher<'s>,
    crash: CrashState,
    /// A change of the port that `poll_output` has not reported yet.
    port_event: Option<ModemOutput>,
    /// Whether a real modem is attached, to which the profile may route submissions.
    has_real_modem: bool,
}

impl<'s> SimModem<'s> {
    pub fn new(config: &'s RunConfig, seed: Seed, scenario: &'s Scenario) -> SimModem<'s> {
        let faults = FaultInjector::new(config, seed, &scenario.messages);
        let profile = &*faults.profile;
        let vendor = get_vendor_spec(profile.modem.vendor);
        let mut behavior = profile.modem.quirks.to_behavior();
        if is_default(&behavior.initial_stores) {
            behavior.initial_stores = [vendor.defaults.store; _];
        }
        let mut rng = faults.fork_modem_rng();
        let mut modem = SimModem {
            commands: CommandIndex::for_vendor(profile.modem.vendor),
            settings: Settings::from_start_up(&behavior, vendor),
            command_overrides: &config.profile.modem.commands,
            unknown_commands: config.external_sender.as_ref().map(|_| Vec::new()),
            signalling: SignallingState::default(),
            calls: &config.profile.calls,
            ussd: &config.profile.ussd,
            journal: None,
            saved_settings: None,
            power: PowerState::default(),
            sim_card: SimCardState::new(&profile.sim, &behavior, rng.fork_stream(SIM_CARD_RNG_KEY)),
            storage: MessageStorage::new(profile.sim.slots, vendor.sms.first_index, &behavior),
            network: Network::new(config, scenario, rng.fork_stream(NETWORK_RNG_KEY)),
            output: OutputQueue::new(&profile.modem, rng.fork_stream(OUTPUT_RNG_KEY)),
            submission: SubmissionState::new(behavior.initial_reference.unwrap_or_else(|| rng.next_below(200) as u8)),
            state: match behavior.starts_at_prompt {
                true => ModemState::PduInput(PromptState::Stale),
                false => ModemState::Command,
            },
            input: InputState::default(),
            indications: IndicationState::default(),
            matcher: Matcher::new(&scenario.messages, profile.network.country_code),
            replies: ReplyMatcher::new(&scenario.incoming),
            crash: CrashState::new(config),
            port_event: None,
            has_real_modem: config.bench.is_some(),
            rng,
            behavior,
            faults,
        };
        modem.power_on(Time::START);
        for call in &config.profile.calls.incoming {
            modem.inject_call(Time::START + call.at, *call);
        }
        modem
    }

    /// Sets the message to which the next submission belongs, for senders that declare it.
    #[inline]
    pub fn set_current_message(&mut self, message: MessageId) {
        self.matcher.set_current_message(message);
    }

    /// Configures the modem for a program that chooses its own texts and runs indefinitely.
    pub fn set_fault_script(&mut self, script: FaultScript<'s>) {
        self.faults.set_script(script);
        self.network.in_transit_limit = limits::HELD_PARTS;
    }

    /// Appends `outcomes` to those of the next submissions, which take precedence over the scenario and the profile.
    /// Returns false, and appends none, if that would exceed `limits::INJECTED_FAULTS`.
    pub fn inject_outcomes(&mut self, outcomes: &[Outcome]) -> bool {
        self.faults.inject_outcomes(outcomes)
    }

    /// Returns what has reached the network since the first call.
    pub fn open_journal(&mut self) -> &NetworkJournal {
        self.journal.get_or_insert_default()
    }

    /// Configures the modem for a sender whose messages `attributor` tracks. Those of the scenario supply only faults.
    pub fn set_attributor(&mut self, attributor: Rc<RefCell<dyn PartAttributor>>) {
        self.matcher.set_attributor(attributor);
        self.faults.reserve_surplus_key();
    }

    /// Sets the message whose outcome is drawn at the next prompt.
    pub fn set_expected_message(&mut self, message: MessageId) {
        self.faults.set_expected_key(message.index());
    }

    /// Makes line ends at the end of a submitted text no part of that text.
    pub fn allow_trailing_newline(&mut self) {
        self.matcher.allow_trailing_newline();
    }

    /// Ends all faults that the scenario does not list, so that the sender can be required to finish.
    pub fn disable_faults(&mut self) {
        self.faults.disable_faults();
        self.network.disable_outages();
        self.sim_card.clear_persistent_fault();
        self.end_start_up_radio_off();
        self.schedule_registration_check(Time::START);
    }

    /// For `ModemOutput::Bytes`, the bytes replace the contents of `buffer`.
    #[inline]
    pub fn poll_output(&mut self, buffer: &mut Vec<u8>) -> Option<ModemOutput> {
        if self.output.poll_bytes(buffer) { Some(ModemOutput::Bytes) } else { self.port_event.take() }
    }

    pub fn has_output(&self) -> bool {
        self.output.has_ready_bytes() || self.port_event.is_some()
    }

    /// The number of written bytes that `poll_output` has not returned yet.
    pub fn count_pending_output_bytes(&self) -> usize {
        self.output.count_pending_bytes()
    }

    /// Checks `pin` as `+CLCK` and `+CPWD` do.
    pub(super) fn verify_pin(&mut self, now: Time, pin: &[u8]) -> Result<(), Cause> {
        self.sim_card.verify_pin(now, pin, &self.faults.profile.sim.pin)
    }

    pub(super) fn get_vendor_spec(&self) -> &'static VendorSpec {
        get_vendor_spec(self.faults.profile.modem.vendor)
    }
}
