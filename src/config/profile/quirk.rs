//! The catalogue of modem quirks, and what each does to the simulator. `docs/quirks.md` describes them.

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};

use super::CommandAction::{Delay, Disable, Enable, Fail, OmitFinalResult, RejectValue, Respond, Restrict};
use super::Parameter::{self, Range, Values};
use super::{Functionality, MessageStore, ModemBehavior, Outcome};
use crate::base::parse::named_enum;
use crate::base::rng::Rng;
use crate::base::time::Span;
use crate::protocol::at::Cause;

/// A quirk that injects an outcome does so for one submission in this many.
pub const QUIRK_OUTCOME_ONE_IN: u64 = 10;

named_enum! {
    /// Append new variants: a variant's index selects its bit in each seed's swarm mask.
    #[derive(EnumSetType)]
    #[enumset(no_super_impls, no_ops)]
    pub enum Quirk as "quirk" {
        PromptBareGt,
        UrcDuringSend,
        PayloadAndCtrlZEcho,
        PromptThenEarlyOk,
        PayloadBeforePrompt,
        StuckAtPrompt,
        OkWithoutCmgs,
        CmgsWithoutOk,
        ErrorButDelivered,
        VeryLateResult,
        CommandDuringSend,
        NoResultThenBusy,
        BareError,
        VerboseErrorText,
        VendorSpecificResults,
        RefusedAfterSomeSends,
        BadRecipientBlocksQueue,
        UrcInsideReply,
        BodyContainsResultLines,
        BootGarbage,
        ReceiveBufferOverrun,
        BrownOutReboot,
        UsbReEnumeration,
        PortSharedWithAnotherProgram,
        UrcsOnAnotherPort,
        ModemGoesMute,
        SimBusyAfterPin,
        PinRetriedIntoPuk,
        SimVanishes,
        SmscMissingOrUnloaded,
        LteOnlyRegistration,
        RegistrationReplyShapes,
        StaleCharsetOrMode,
        StorageFull,
        TwoLineUrcNeedsAck,
        UndeletedMessageReplays,
        MultipartDisorder,
        OddPduInInbox,
        StatusReportWrongStore,
        StatusReportOddPdu,
        MessageReferenceWrap,
        NoOkAfterCpin,
        OnlySendingCommands,
        StoredReportsOnly,
        DirectReportsOnly,
        NoticeMode1Only,
        StartsInFlightMode,
        StartsAtMinimumFunctionality,
        SimErrorsAfterStart,
        SeparateReceiveStore,
        RestrictedCnmi,
        SlowPinQuery,
        WideMessageReference,
        PduWithoutPrompt,
        DirectDeliveryOnly,
        ResetByCfun16,
        ResetByCaretReset,
        ResetByBangReset,
        ResetByCreset,
        ResetByHashReboot,
        PinCounterByCpinrCode,
        PinCounterBySpic,
        PinCounterByCsim,
        NoLineEditing,
        SpacesRejected,
        NoRepeatLine,
        UpperCaseOnly,
    }
}

impl Quirk {
    /// Applies this quirk's deviations to `modem`.
    fn apply_to(self, modem: &mut ModemBehavior) {
        match self {
            // The prompt and the result.
            Quirk::PromptBareGt => modem.prompt = Some(b"\r\n>\r\n"),
            Quirk::PduWithoutPrompt => {
                modem.prompt = Some(b"");
                modem.add_rule("+CGMI", Respond(&["Nordic Semiconductor ASA"]));
                modem.add_rule("+CGMM", Respond(&["nRF9160-SICA"]));
            }
            Quirk::UrcDuringSend => modem.writes_urcs_during_send = true,
            Quirk::PayloadAndCtrlZEcho => modem.echoes_body_with_echo_off = true,
            Quirk::PromptThenEarlyOk => modem.inject_outcome(Outcome::EarlyOk),
            Quirk::PayloadBeforePrompt => modem.rejects_early_input = true,
            Quirk::StuckAtPrompt => modem.starts_at_prompt = true,
            Quirk::OkWithoutCmgs => modem.inject_outcome(Outcome::OkWithoutReference),
            Quirk::CmgsWithoutOk => modem.inject_outcome(Outcome::ReferenceWithoutOk),
            Quirk::WideMessageReference => modem.reference_offset = 256,
            Quirk::ErrorButDelivered => modem.inject_outcome(Outcome::SentButCms(500)),
            Quirk::VeryLateResult => modem.inject_outcome(Outcome::ReplyLate(Span::secs(135))),
            Quirk::CommandDuringSend => modem.input_aborts_send = true,
            Quirk::NoResultThenBusy => modem.inject_outcome(Outcome::StuckBusy),
            Quirk::BareError => modem.hides_error_codes = true,
            Quirk::VerboseErrorText => modem.forces_verbose_errors = true,
            Quirk::VendorSpecificResults => {
                modem.unspecified_send_error = Some(Cause::Cms(3870));
                modem.unknown_command_result = Some("COMMAND NOT SUPPORT");
            }
            Quirk::RefusedAfterSomeSends => modem.accepted_parts_per_start = Some(4),
            Quirk::BadRecipientBlocksQueue => modem.refuses_first_recipient = true,

            // The serial line, power and the port.
            Quirk::UrcInsideReply => modem.writes_urcs_inside_responses = true,
            Quirk::BodyContainsResultLines => modem.preload_message(None, "pump 2\r\nOK"),
            Quirk::BootGarbage => {
                modem.boot_noise = b"\x00\xff\xff\xff\xfe";
                modem.autobaud_line_count = 2;
            }
            Quirk::ReceiveBufferOverrun => modem.drops_bytes_of_stored_messages = true,
            Quirk::BrownOutReboot => modem.inject_outcome(Outcome::Reboot),
            Quirk::UsbReEnumeration => modem.inject_outcome(Outcome::Unplug(Span::secs(9))),
            Quirk::PortSharedWithAnotherProgram => {
                modem.foreign_traffic = b"\r\nAT+CIND?\r\r\n+CIND: 5,3,1\r\n\r\nOK\r\n";
            }
            Quirk::UrcsOnAnotherPort => modem.suppresses_indications = true,
            Quirk::ModemGoesMute => modem.inject_outcome(Outcome::Mute(Span::secs(300))),
            Quirk::OnlySendingCommands => {
                modem.add_rule("*", Disable);
                modem.add_rule("+CMGF=*", Enable);
                modem.add_rule("+CMGS=*", Enable);
                modem.add_rule("+CMGF=?", Disable);
                modem.add_rule("+CMGS=?", Disable);
            }

            // Start-up and reset.
            Quirk::StartsInFlightMode => {
                modem.initial_functionality = Functionality::FlightMode;
                modem.radio_off_error_code = Some(500);
            }
            Quirk::StartsAtMinimumFunctionality => {
                modem.initial_functionality = Functionality::Minimum;
                modem.sim_is_off_at_minimum_functionality = true;
            }
            Quirk::SimErrorsAfterStart => modem.sim_start_up_time = Span::secs(3),
            Quirk::ResetByCfun16 => {
                const PARAMETERS: &[Parameter] = &[Values(&[0, 1, 4, 16]), Values(&[0])];
                modem.add_rule("+CFUN=*", Restrict(PARAMETERS, Cause::Error));
            }
            Quirk::ResetByCaretReset => replace_reset_command(modem, "^RESET*"),
            Quirk::ResetByBangReset => replace_reset_command(modem, "!RESET*"),
            Quirk::ResetByCreset => replace_reset_command(modem, "+CRESET*"),
            Quirk::ResetByHashReboot => replace_reset_command(modem, "#REBOOT*"),

            // The SIM and the network.
            Quirk::SimBusyAfterPin => modem.sim_load_time = Span::secs(10),
            Quirk::PinRetriedIntoPuk => modem.has_unknown_pin = true,
            Quirk::NoOkAfterCpin => modem.add_rule("+CPIN?", OmitFinalResult),
            Quirk::SlowPinQuery => modem.add_rule("+CPIN?", Delay(Span::secs(8))),
            Quirk::PinCounterByCpinrCode => {
                modem.add_rule("+CPINR=*", Enable);
                modem.add_rule("+CPINR", Fail(Cause::Error));
                modem.rewrite_lines("+CPINR: SIM PIN,", "+CPINR: \"SIM PIN\",");
                modem.rewrite_lines("+CPINR: SIM PUK,", "+CPINR: \"SIM PUK\",");
            }
            Quirk::PinCounterBySpic => replace_pin_counter(modem, "^SPIC*"),
            Quirk::PinCounterByCsim => replace_pin_counter(modem, "+CSIM*"),
            Quirk::SimVanishes => modem.inject_outcome(Outcome::SimGone),
            Quirk::SmscMissingOrUnloaded => modem.requires_smsc_address = true,
            Quirk::LteOnlyRegistration => modem.registers_on_lte_only = true,
            Quirk::RegistrationReplyShapes => modem.has_irregular_registration_response = true,
            Quirk::StaleCharsetOrMode => modem.starts_in_ucs2_text_mode = true,

            // The command line.
            Quirk::NoLineEditing => modem.rejects_backspace = true,
            Quirk::SpacesRejected => modem.rejects_spaces = true,
            Quirk::NoRepeatLine => modem.ignores_repeat_prefix = true,
            Quirk::UpperCaseOnly => modem.ignores_lower_case_prefix = true,

            // Inbound messages and status reports.
            Quirk::StorageFull => modem.starts_with_full_store = true,
            Quirk::SeparateReceiveStore => {
                modem.initial_stores = [MessageStore::Device, MessageStore::Device, MessageStore::Sim];
            }
            Quirk::TwoLineUrcNeedsAck => modem.initial_message_service = 1,
            Quirk::UndeletedMessageReplays => modem.deletion_is_unreliable = true,
            Quirk::MultipartDisorder => modem.multipart_jitter = Span::secs(8),
            Quirk::OddPduInInbox => modem.preload_message(Some("Example"), "hi"),
            Quirk::StatusReportWrongStore => {
                modem.status_report_store = Some(MessageStore::StatusReports);
                modem.add_rule("+CNMI=*", RejectValue { index: 3, value: 1 });
            }
            Quirk::StatusReportOddPdu => modem.status_report_padding = 4,
            Quirk::MessageReferenceWrap => {
                modem.initial_reference = Some(250);
                modem.refusal_consumes_reference = true;
            }
            Quirk::StoredReportsOnly => modem.add_rule("+CNMI=*", RejectValue { index: 3, value: 1 }),
            Quirk::DirectReportsOnly => modem.add_rule("+CNMI=*", RejectValue { index: 3, value: 2 }),
            Quirk::NoticeMode1Only => modem.add_rule("+CNMI=*", RejectValue { index: 0, value: 2 }),
            Quirk::RestrictedCnmi => {
                const PARAMETERS: &[Parameter] =
                    &[Range(0, 3), Values(&[0, 1]), Values(&[0, 2, 3]), Values(&[0, 2]), Values(&[1])];
                modem.add_rule("+CNMI=*", Restrict(PARAMETERS, Cause::Cms(538)));
                modem.initial_urc_buffer_policy = 1;
            }
            Quirk::DirectDeliveryOnly => {
                const PARAMETERS: &[Parameter] =
                    &[Values(&[0, 3]), Values(&[0, 2]), Values(&[0]), Values(&[0, 1]), Values(&[0, 1])];
                modem.add_rule("+CNMI=*", Restrict(PARAMETERS, Cause::Cms(303)));
                modem.initial_message_service = 1;
            }
        }
    }

    /// The outcome that this quirk injects, if it injects one.
    pub fn get_injected_outcome(self) -> Option<Outcome> {
        let mut behavior = ModemBehavior::default();
        self.apply_to(&mut behavior);
        behavior.injected_outcomes.pop()
    }
}

/// Makes `+CFUN` reject its reset argument, and enables the command that `pattern` matches.
fn replace_reset_command(modem: &mut ModemBehavior, pattern: &'static str) {
    const PARAMETERS: &[Parameter] = &[Values(&[0, 1, 4]), Values(&[0])];
    modem.add_rule("+CFUN=*", Restrict(PARAMETERS, Cause::Error));
    modem.add_rule(pattern, Enable);
}

/// Disables `+CPINR`, and enables the command that `pattern` matches.
fn replace_pin_counter(modem: &mut ModemBehavior, pattern: &'static str) {
    modem.add_rule("+CPINR*", Disable);
    modem.add_rule(pattern, Enable);
}

/// A set of quirks, stored as a list of names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Quirk>", into = "Vec<Quirk>")]
pub struct Quirks(EnumSet<Quirk>);

impl Quirks {
    pub fn iter(self) -> impl Iterator<Item = Quirk> {
        self.0.iter()
    }

    pub fn without_quirk(mut self, quirk: Quirk) -> Quirks {
        self.0.remove(quirk);
        self
    }

    pub fn to_behavior(self) -> ModemBehavior {
        let mut behavior = ModemBehavior::default();
        for quirk in self.iter() {
            quirk.apply_to(&mut behavior);
        }
        behavior
    }

    /// Keeps each quirk with probability 1/4. The draws from `rng` do not depend on the size of the catalogue.
    pub(super) fn sample_subset(self, rng: &mut Rng) -> Quirks {
        let first_mask = rng.next_u64() & rng.next_u64();
        let is_kept = |quirk: &Quirk| match *quirk as u64 {
            index @ ..64 => first_mask >> index & 1 == 1,
            index => rng.fork_stream(index).sample_one_in(4),
        };
        Quirks(self.iter().filter(is_kept).collect())
    }
}

impl From<Vec<Quirk>> for Quirks {
    fn from(quirks: Vec<Quirk>) -> Quirks {
        Quirks(quirks.into_iter().collect())
    }
}

impl From<Quirks> for Vec<Quirk> {
    fn from(quirks: Quirks) -> Vec<Quirk> {
        quirks.iter().collect()
    }
}
