//! Every command of the driver except `AT+CMGS`. `AtCommand::get_spec` defines each one's encoding, timeout and parser.

use std::borrow::Cow;

use super::indications::Indications;
use super::parse::{self, Parser};
use super::restore::Setting;
use super::storage::StoreSelection;
use crate::base::time::Span;
use crate::protocol::at::PIN_PLACEHOLDER;

/// Telit's UC864 manual allows 5 s for `+CREG` and `+CSQ`.
pub const DEFAULT_TIMEOUT: Span = Span::secs(5);
/// The same manual allows 20 s for `+CPIN`, `+CGSN`, `+CIMI` and `+CNUM`.
const SIM_TIMEOUT: Span = Span::secs(20);
/// u-blox's SARA-R4 manual allows 55 s for `+CMGD`. The other storage commands access the same memory.
const STORAGE_TIMEOUT: Span = Span::secs(55);
/// For commands that attach to or detach from the network.
const NETWORK_TIMEOUT: Span = Span::secs(180);

/// The commands that read the remaining PIN tries, in the order in which they are tried, with prefix and parser.
pub const PIN_COUNTERS: [(&str, &str, Parser); 12] = [
    ("AT+CPINR", "+CPINR", parse::parse_standard_pin_count),
    ("AT+CPINR=\"SIM PIN\"", "+CPINR", parse::parse_standard_pin_count),
    ("AT+SPIC", "+SPIC", parse::parse_pin_count::<0>),
    ("AT+QPINC=\"SC\"", "+QPINC", parse::parse_pin_count::<1>),
    ("AT+QTRPIN", "+QTRPIN", parse::parse_pin_count::<0>),
    ("AT+UPINCNT", "+UPINCNT", parse::parse_pin_count::<0>),
    ("AT^CPIN?", "^CPIN", parse::parse_pin_count::<3>),
    ("AT#PCT", "#PCT", parse::parse_pin_count::<0>),
    ("AT+CPINC?", "+CPINC", parse::parse_pin_count::<0>),
    ("AT+CPINC", "+CPINC", parse::parse_pin_count::<0>),
    ("AT^SPIC", "^SPIC", parse::parse_pin_count::<0>),
    // VERIFY PIN with no data field returns the counter, and does not decrement it.
    ("AT+CSIM=10,\"0020000100\"", "+CSIM", parse::parse_verify_status),
];

/// The registration queries for circuit-switched, LTE, GPRS and 5G service, each with its response prefix.
pub const REGISTRATION_QUERIES: [(&str, &str); 4] =
    [("AT+CREG?", "+CREG"), ("AT+CEREG?", "+CEREG"), ("AT+CGREG?", "+CGREG"), ("AT+C5GREG?", "+C5GREG")];

/// The standard reset, then those of u-blox, Huawei, Sierra Wireless, SIMCom and Telit. An error selects the next.
pub const RESET_COMMANDS: [&str; 6] = ["AT+CFUN=1,1", "AT+CFUN=16", "AT^RESET", "AT!RESET", "AT+CRESET", "AT#REBOOT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtCommand {
    /// A query whose response cannot be mistaken for a late result.
    Probe,
    /// The probe for a modem that ignores SMS commands until its SIM is ready.
    BareProbe,
    SetLineFormat,
    DisableEcho,
    ReadErrorMode,
    SetErrorMode,
    ReadModel,
    ReadFirmware,
    ReadImei,
    ReadFunctionality,
    EnableRadio,
    ReadSimState,
    /// An index into `PIN_COUNTERS`.
    ReadPinCounter(u8),
    EnterPin,
    /// An nRF91 accepts SMS commands only from the client that has registered for direct delivery.
    RegisterSmsClient,
    SetPduMode,
    ReadMessageFormat,
    ReadSmsc,
    ReadImsi,
    ReadOwnNumber,
    /// An index into `REGISTRATION_QUERIES`.
    ReadRegistration(u8),
    ReadOperator,
    ReadOperatorName,
    SelectAutomaticOperator,
    ReadSignal,
    ReadService,
    SetBasicService,
    /// Selects `+CSMS=1` if true and `+CSMS=0` if false, for the next `+CNMI` setting.
    SwitchService {
        is_acknowledged: bool,
    },
    ReadStores,
    ListStores,
    SelectReceiveStore(StoreSelection),
    ReadIndications,
    ListIndications,
    SetIndications(Indications),
    /// Before a submission, when the modem has been idle for long enough to restart.
    VerifyPduMode,
    /// The same for a modem that does not respond to `AT+CMGF?`.
    ReapplyPduMode,
    /// After a submission that failed with an unspecific error.
    VerifyRadio,
    PollSignal,
    SelectReadStore(StoreSelection),
    /// `keep_unread` asks the modem not to change the message's status.
    ReadMessage {
        index: u16,
        keep_unread: bool,
    },
    DeleteMessage(u16),
    AcknowledgeMessage,
    RecountStores,
    /// An index into `RESET_COMMANDS`.
    Reset(u8),
    Restore(Setting),
}

/// The information response that a command expects.
#[derive(Clone, Copy, Debug)]
pub struct ResponseSpec {
    pub prefix: &'static str,
    pub parse: Parser,
    pub format: ResponseFormat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResponseFormat {
    /// A prefixed line that always precedes `OK`.
    Required,
    /// A prefixed line that a modem may omit.
    Optional,
    /// Free text, which some vendors prefix.
    FreeText,
}

pub struct CommandSpec {
    /// Without the carriage return.
    pub line: Cow<'static, str>,
    pub timeout: Span,
    pub response: Option<ResponseSpec>,
}

impl CommandSpec {
    fn new(line: impl Into<Cow<'static, str>>, timeout: Span) -> CommandSpec {
        CommandSpec { line: line.into(), timeout, response: None }
    }

    fn with_response(self, prefix: &'static str, parse: Parser, format: ResponseFormat) -> CommandSpec {
        CommandSpec { response: Some(ResponseSpec { prefix, parse, format }), ..self }
    }
}

impl AtCommand {
    pub fn get_spec(self) -> CommandSpec {
        use AtCommand::*;
        use ResponseFormat::{FreeText, Optional, Required};
        let with_default_timeout = |line: &'static str| CommandSpec::new(line, DEFAULT_TIMEOUT);
        let sim_access = |line: &'static str| CommandSpec::new(line, SIM_TIMEOUT);
        let storage_access = |line: Cow<'static, str>| CommandSpec::new(line, STORAGE_TIMEOUT);
        match self {
            Probe => with_default_timeout("AT+CMGF?").with_response("+CMGF", parse::parse_number, Optional),
            BareProbe => with_default_timeout("AT"),
            SetLineFormat => with_default_timeout("ATE0V1Q0"),
            DisableEcho => with_default_timeout("ATE0"),
            ReadErrorMode => with_default_timeout("AT+CMEE?").with_response("+CMEE", parse::parse_number, Required),
            SetErrorMode => with_default_timeout("AT+CMEE=1"),
            ReadModel => with_default_timeout("AT+CGMM").with_response("+CGMM", parse::parse_model, FreeText),
            ReadFirmware => with_default_timeout("AT+CGMR").with_response("+CGMR", parse::parse_firmware, FreeText),
            ReadImei => sim_access("AT+CGSN").with_response("+CGSN", parse::parse_identity, FreeText),
            ReadFunctionality | VerifyRadio => {
                with_default_timeout("AT+CFUN?").with_response("+CFUN", parse::parse_number, Required)
            }
            EnableRadio => CommandSpec::new("AT+CFUN=1", NETWORK_TIMEOUT),
            ReadSimState => sim_access("AT+CPIN?").with_response("+CPIN", parse::parse_sim_state, Required),
            ReadPinCounter(index) => {
                let (line, prefix, parser) = PIN_COUNTERS[usize::from(index)];
                let timeout = if index == 0 { SIM_TIMEOUT } else { DEFAULT_TIMEOUT };
                CommandSpec::new(line, timeout).with_response(prefix, parser, Required)
            }
            EnterPin => CommandSpec::new(format!("AT+CPIN=\"{PIN_PLACEHOLDER}\""), SIM_TIMEOUT),
            RegisterSmsClient => with_default_timeout("AT+CNMI=3,2,0,1"),
            SetPduMode | ReapplyPduMode => with_default_timeout("AT+CMGF=0"),
            ReadMessageFormat | VerifyPduMode => {
                with_default_timeout("AT+CMGF?").with_response("+CMGF", parse::parse_number, Required)
            }
            ReadSmsc => sim_access("AT+CSCA?").with_response("+CSCA", parse::parse_address::<0>, Required),
            ReadImsi => sim_access("AT+CIMI").with_response("+CIMI", parse::parse_identity, FreeText),
            ReadOwnNumber => sim_access("AT+CNUM").with_response("+CNUM", parse::parse_address::<1>, Optional),
            ReadRegistration(index) => {
                let (line, prefix) = REGISTRATION_QUERIES[usize::from(index)];
                with_default_timeout(line).with_response(prefix, parse::parse_registration, Required)
            }
            ReadOperator => with_default_timeout("AT+COPS?").with_response("+COPS", parse::parse_number, Required),
            ReadOperatorName => {
                with_default_timeout("AT+COPS?").with_response("+COPS", parse::parse_operator, Optional)
            }
            SelectAutomaticOperator => CommandSpec::new("AT+COPS=0", NETWORK_TIMEOUT),
            ReadSignal | PollSignal => {
                with_default_timeout("AT+CSQ").with_response("+CSQ", parse::parse_number, Optional)
            }
            ReadService => with_default_timeout("AT+CSMS?").with_response("+CSMS", parse::parse_number, Required),
            SetBasicService | SwitchService { is_acknowledged: false } => with_default_timeout("AT+CSMS=0"),
            SwitchService { is_acknowledged: true } => with_default_timeout("AT+CSMS=1"),
            ReadStores | RecountStores => {
                storage_access("AT+CPMS?".into()).with_response("+CPMS", parse::parse_stores, Required)
            }
            ListStores => {
                with_default_timeout("AT+CPMS=?").with_response("+CPMS", parse::parse_receive_stores, Required)
            }
            SelectReceiveStore(selection) | SelectReadStore(selection) => {
                storage_access(selection.encode_parameters().into())
            }
            ReadIndications => {
                with_default_timeout("AT+CNMI?").with_response("+CNMI", parse::parse_indications, Required)
            }
            ListIndications => {
                with_default_timeout("AT+CNMI=?").with_response("+CNMI", parse::parse_indication_ranges, Required)
            }
            SetIndications(indications) => CommandSpec::new(indications.encode_parameters(), DEFAULT_TIMEOUT),
            ReadMessage { index, keep_unread } => {
                let line = format!("AT+CMGR={index}{}", if keep_unread { ",1" } else { "" });
                storage_access(line.into()).with_response("+CMGR", parse::parse_number, Required)
            }
            DeleteMessage(index) => storage_access(format!("AT+CMGD={index}").into()),
            AcknowledgeMessage => with_default_timeout("AT+CNMA=1"),
            Reset(index) => with_default_timeout(RESET_COMMANDS[usize::from(index)]),
            Restore(setting) => {
                let (line, timeout) = match setting {
                    Setting::Stores(selection) => (selection.encode_parameters(), STORAGE_TIMEOUT),
                    Setting::Indications(indications) => (indications.encode_parameters(), DEFAULT_TIMEOUT),
                    Setting::AcknowledgedService => ("AT+CSMS=1".to_owned(), DEFAULT_TIMEOUT),
                    Setting::BasicService => ("AT+CSMS=0".to_owned(), DEFAULT_TIMEOUT),
                    Setting::TextMode => ("AT+CMGF=1".to_owned(), DEFAULT_TIMEOUT),
                    Setting::Deregistered => ("AT+COPS=2".to_owned(), NETWORK_TIMEOUT),
                    Setting::Functionality(level) => (format!("AT+CFUN={level}"), NETWORK_TIMEOUT),
                    Setting::ErrorMode(mode) => (format!("AT+CMEE={mode}"), DEFAULT_TIMEOUT),
                    Setting::Echo => ("ATE1".to_owned(), DEFAULT_TIMEOUT),
                    Setting::NumericResults => ("ATV0".to_owned(), DEFAULT_TIMEOUT),
                    // No result follows this command.
                    Setting::QuietMode => ("ATQ1".to_owned(), Span::secs(1)),
                };
                CommandSpec::new(line, timeout)
            }
        }
    }
}
