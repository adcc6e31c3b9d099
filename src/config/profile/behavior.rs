//! The behaviour of the simulated modem, as data. Quirks modify it; the simulator reads it and names no quirk.

use super::{CommandAction, CommandRule, Outcome};
use crate::base::time::Span;
use crate::protocol::at::Cause;

/// A level of `+CFUN`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Functionality {
    Minimum = 0,
    #[default]
    Full = 1,
    FlightMode = 4,
}

/// A message store of `+CPMS`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::VariantNames,
)]
pub enum MessageStore {
    #[default]
    #[strum(serialize = "SM")]
    Sim,
    #[strum(serialize = "ME")]
    Device,
    #[strum(serialize = "SR")]
    StatusReports,
}

/// A message that is on the SIM when the scenario starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PreloadedMessage {
    /// An alphanumeric originator. `None` selects a reserved test number.
    pub sender_name: Option<&'static str>,
    pub text: &'static str,
}

/// The deviations from a conforming modem. The default has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModemBehavior {
    // General mechanisms. Most quirks need only these.
    /// Each replaces the outcome of one submission in `QUIRK_OUTCOME_ONE_IN`.
    pub injected_outcomes: Vec<Outcome>,
    /// Applied in order to each command that they match.
    pub command_rules: Vec<CommandRule>,
    /// In each output line that starts with the first string, the second replaces it.
    pub line_rewrites: Vec<(&'static str, &'static str)>,

    // Start-up. These apply after every restart too, unless stated.
    /// The scenario starts in PDU input state. Does not apply after a restart.
    pub starts_at_prompt: bool,
    pub starts_in_ucs2_text_mode: bool,
    /// The initial `<service>` of `+CSMS`.
    pub initial_message_service: u8,
    /// The initial `<bfr>` of `+CNMI`.
    pub initial_urc_buffer_policy: u8,
    pub initial_functionality: Functionality,
    /// The initial `<mem1>`, `<mem2>` and `<mem3>` of `+CPMS`.
    pub initial_stores: [MessageStore; 3],
    /// Bytes that the modem writes at start-up.
    pub boot_noise: &'static [u8],
    /// How many command lines the modem ignores while it detects the baud rate.
    pub autobaud_line_count: u8,

    // The prompt and the result of a submission.
    /// Replaces the standard prompt. An empty one means that the body follows the command at once.
    pub prompt: Option<&'static [u8]>,
    pub writes_urcs_during_send: bool,
    pub echoes_body_with_echo_off: bool,
    /// Input that precedes the prompt, or that follows Ctrl-Z in the same write, fails the command.
    pub rejects_early_input: bool,
    pub input_aborts_send: bool,
    /// The message reference before the first submission. `None` draws it from the seed.
    pub initial_reference: Option<u8>,
    pub refusal_consumes_reference: bool,
    /// Added to the reference in `+CMGS:` and `+CMSS:`.
    pub reference_offset: u16,
    /// Occasionally written before the result of a submission.
    pub foreign_traffic: &'static [u8],

    // The command line.
    pub rejects_backspace: bool,
    /// A space outside quotes is an error.
    pub rejects_spaces: bool,
    pub ignores_repeat_prefix: bool,
    pub ignores_lower_case_prefix: bool,

    // Responses.
    pub hides_error_codes: bool,
    pub forces_verbose_errors: bool,
    /// Replaces `ERROR` as the result of a submission.
    pub unspecified_send_error: Option<Cause>,
    /// Replaces `ERROR` as the result of an unknown command.
    pub unknown_command_result: Option<&'static str>,
    pub writes_urcs_inside_responses: bool,

    // The SIM.
    pub has_unknown_pin: bool,
    /// How long SMS commands fail with "SIM busy" after a start or a PIN, while `+CPIN?` reports `READY`.
    pub sim_load_time: Span,
    /// How long every SIM command fails after a start, `+CPIN?` included.
    pub sim_start_up_time: Span,
    pub sim_is_off_at_minimum_functionality: bool,

    // The network.
    /// The `+CMS ERROR` code of a submission while the radio is off. `None` selects 331.
    pub radio_off_error_code: Option<u16>,
    pub requires_smsc_address: bool,
    pub registers_on_lte_only: bool,
    /// Registration responses report roaming, have padded fields, and follow a URC of the same name.
    pub has_irregular_registration_response: bool,
    /// How many parts the network accepts between restarts.
    pub accepted_parts_per_start: Option<u32>,
    pub refuses_first_recipient: bool,
    /// The upper bound of a random extra delivery delay for each part of a concatenated message.
    pub multipart_jitter: Span,

    // Storage and indications.
    pub preloaded_messages: Vec<PreloadedMessage>,
    pub starts_with_full_store: bool,
    pub drops_bytes_of_stored_messages: bool,
    pub deletion_is_unreliable: bool,
    pub suppresses_indications: bool,
    /// Status reports go to this store, while `+CDSI` names `<mem3>`.
    pub status_report_store: Option<MessageStore>,
    /// How many `FF` octets follow a status report.
    pub status_report_padding: usize,
}

impl ModemBehavior {
    /// Whether a refusal can be due to a state that lasts, and not to the submission's own outcome.
    pub fn has_lasting_refusals(&self) -> bool {
        self.accepted_parts_per_start.is_some() || self.requires_smsc_address || self.refuses_first_recipient
    }

    pub(super) fn inject_outcome(&mut self, outcome: Outcome) {
        self.injected_outcomes.push(outcome);
    }

    pub(super) fn add_rule(&mut self, pattern: &'static str, action: CommandAction) {
        self.command_rules.push(CommandRule { pattern, action });
    }

    pub(super) fn rewrite_lines(&mut self, prefix: &'static str, replacement: &'static str) {
        self.line_rewrites.push((prefix, replacement));
    }

    pub(super) fn preload_message(&mut self, sender_name: Option<&'static str>, text: &'static str) {
        self.preloaded_messages.push(PreloadedMessage { sender_name, text });
    }
}
