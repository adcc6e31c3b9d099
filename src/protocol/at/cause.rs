//! The causes of a failed submission, and whether each one rules out acceptance by the network.

use std::fmt;
use std::str::FromStr;

use super::parse_decimal;
use crate::base::parse::{named_enum, serde_as_text};

named_enum! {
    /// The failure classes that a retry policy distinguishes.
    pub enum Failure as "kind of failure" {
        /// Not sent; a retry may succeed.
        Temporary,
        /// Not sent; a retry is unlikely to succeed.
        Permanent,
        /// The network may have accepted the part, so a retry may duplicate it.
        Unknown,
    }
}

/// The reason why an attempt did not end in `sent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// `+CMS ERROR` with this code.
    Cms(u16),
    /// `+CME ERROR` with this code.
    Cme(u16),
    /// An error result with no parsable code.
    Error,
    /// No final result within the timeout.
    Timeout,
    /// `OK` without a reference.
    BareOk,
    /// No `>` prompt within the timeout.
    NoPrompt,
    /// The modem restarted.
    Reboot,
    /// The port was disconnected.
    PortLost,
    /// The guard blocked the submission.
    Withheld,
}

use Failure::{Permanent as P, Temporary as T, Unknown as U};

/// An error code, its failure class after Ctrl-Z, and the standard's description. Tables are sorted by code.
type ErrorCodeSpec = (u16, Failure, &'static str);

/// Codes of 24.011 tables 8.2 and 8.4, 23.040 clause 9.2.3.22 and 27.005 clause 3.2.5. The standards assign no classes.
///
/// A code is `Unknown` unless it rules out acceptance. The MSC also returns 38 when its timer expires while it forwards
/// the part to the service centre (23.040 clause 11.3). 17 and 111 are also CP-layer causes, and 127 is the catch-all.
const CMS_CODES: &[ErrorCodeSpec] = &[
    (1, P, "unassigned number"),
    (8, P, "operator determined barring"),
    (10, P, "call barred"),
    (17, U, "network failure"),
    (21, P, "short message transfer rejected"),
    (22, T, "congestion"),
    (27, T, "destination out of order"),
    (28, P, "unidentified subscriber"),
    (29, P, "facility rejected"),
    (30, P, "unknown subscriber"),
    (38, U, "network out of order"),
    (41, T, "temporary failure"),
    (42, T, "congestion"),
    (47, T, "resources unavailable"),
    (50, P, "requested facility not subscribed"),
    (69, P, "requested facility not implemented"),
    (81, P, "invalid transfer reference"),
    (95, P, "invalid message"),
    (96, P, "invalid mandatory information"),
    (97, P, "message type not implemented"),
    (98, P, "message not compatible with state"),
    (99, P, "information element not implemented"),
    (111, U, "protocol error"),
    (127, U, "interworking error"),
    (128, P, "telematic interworking not supported"),
    (129, P, "type 0 not supported"),
    (130, P, "cannot replace short message"),
    (143, P, "protocol identifier error"),
    (144, P, "alphabet not supported"),
    (145, P, "message class not supported"),
    (159, P, "data coding error"),
    (160, P, "command cannot be actioned"),
    (161, P, "command unsupported"),
    (175, P, "command error"),
    (176, P, "TPDU not supported"),
    (192, T, "service centre busy"),
    (193, P, "no service centre subscription"),
    (194, T, "service centre failure"),
    (195, P, "invalid destination address"),
    (196, P, "destination barred"),
    (197, U, "rejected as a duplicate"),
    (198, P, "validity format not supported"),
    (199, P, "validity period not supported"),
    (208, P, "SIM storage full"),
    (209, P, "no storage in SIM"),
    (210, P, "error in handset"),
    (211, P, "handset memory full"),
    (212, T, "SIM toolkit busy"),
    (213, P, "SIM data download error"),
    (255, U, "unspecified error"),
    (300, U, "ME failure"),
    (301, P, "SMS service reserved"),
    (302, P, "operation not allowed"),
    (303, P, "operation not supported"),
    (304, P, "invalid PDU mode parameter"),
    (305, P, "invalid text mode parameter"),
    (310, P, "SIM not inserted"),
    (311, P, "SIM PIN required"),
    (312, P, "PH-SIM PIN required"),
    (313, P, "SIM failure"),
    (314, T, "SIM busy"),
    (315, P, "SIM wrong"),
    (316, P, "SIM PUK required"),
    (317, P, "SIM PIN2 required"),
    (318, P, "SIM PUK2 required"),
    (320, P, "memory failure"),
    (321, P, "invalid memory index"),
    (322, P, "memory full"),
    (330, P, "SMSC address unknown"),
    (331, T, "no network service"),
    (332, U, "network timeout"),
    (340, U, "no +CNMA acknowledgement expected"),
    (500, U, "unknown error"),
];

/// Codes of 27.007 clause 9.2.
const CME_CODES: &[ErrorCodeSpec] = &[
    (0, U, "phone failure"),
    (3, P, "operation not allowed"),
    (4, P, "operation not supported"),
    (5, P, "PH-SIM PIN required"),
    (10, P, "SIM not inserted"),
    (11, P, "SIM PIN required"),
    (12, P, "SIM PUK required"),
    (13, P, "SIM failure"),
    (14, T, "SIM busy"),
    (15, P, "SIM wrong"),
    (16, P, "incorrect password"),
    (17, P, "SIM PIN2 required"),
    (18, P, "SIM PUK2 required"),
    (20, P, "memory full"),
    (21, P, "invalid index"),
    (22, P, "not found"),
    (23, P, "memory failure"),
    (24, P, "text string too long"),
    (25, P, "invalid characters in text string"),
    (26, P, "dial string too long"),
    (27, P, "invalid characters in dial string"),
    (30, T, "no network service"),
    (31, U, "network timeout"),
    (32, P, "emergency calls only"),
    (100, U, "unknown"),
];

/// Each cause without a code, with its serialised name and its description.
const NAMED_CAUSES: [(Cause, &str, &str); 7] = [
    (Cause::Error, "error", "ERROR with no cause"),
    (Cause::Timeout, "timeout", "no result in time"),
    (Cause::BareOk, "bare-ok", "OK without a reference"),
    (Cause::NoPrompt, "no-prompt", "no prompt"),
    (Cause::Reboot, "reboot", "the modem restarted"),
    (Cause::PortLost, "port-lost", "the port was lost"),
    (Cause::Withheld, "withheld", "held back by the guard"),
];

impl Cause {
    /// Parses a numeric code, or the description that replaces it under `+CMEE=2`. `family` is `Cms` or `Cme`.
    pub(super) fn from_response(family: fn(u16) -> Cause, value: &[u8]) -> Cause {
        // "congestion" describes both 22 and 42, and a modem means the RP cause, 42.
        let find_by_description = || {
            let table = family(0).get_code_table();
            table.iter().rfind(|(_, _, description)| description.as_bytes().eq_ignore_ascii_case(value))
        };
        let numeric_code = parse_decimal(value).and_then(|code| u16::try_from(code).ok());
        numeric_code.or_else(|| find_by_description().map(|&(code, ..)| code)).map_or(Cause::Error, family)
    }

    fn get_code_table(self) -> &'static [ErrorCodeSpec] {
        if matches!(self, Cause::Cme(_)) { CME_CODES } else { CMS_CODES }
    }

    fn find_spec(self) -> Option<&'static ErrorCodeSpec> {
        let (Cause::Cms(code) | Cause::Cme(code)) = self else { return None };
        let table = self.get_code_table();
        table.binary_search_by_key(&code, |&(code, ..)| code).ok().map(|index| &table[index])
    }

    /// The failure class of this cause after Ctrl-Z. Before Ctrl-Z, no cause means that the part was sent.
    pub fn after_submission(self) -> Failure {
        self.find_spec().map_or(Failure::Unknown, |&(_, failure, _)| failure)
    }

    /// Whether the service centre reports that it already holds this part (`+CMS ERROR: 197`).
    ///
    /// The class is [`Failure::Unknown`], but the built-in policy does not retry it: a retry would be a duplicate.
    pub fn is_duplicate_rejection(self) -> bool {
        self == Cause::Cms(197)
    }

    /// Whether the command ended with a final result, so that its duration is a network latency.
    pub(crate) fn is_final_result(self) -> bool {
        !matches!(self, Cause::Timeout | Cause::PortLost | Cause::Reboot)
    }

    /// The standard's description of the code, if it has one.
    pub(crate) fn get_description(self) -> Option<&'static str> {
        self.find_spec().map(|&(_, _, description)| description)
    }

    /// Whether the modem reports a transient busy state, as while its SIM initialises. Codes from 512 are vendor codes.
    pub(crate) fn is_busy(self) -> bool {
        matches!(self, Cause::Cme(14 | 515) | Cause::Cms(212 | 314 | 512 | 515 | 521 | 3517))
    }

    /// A human-readable description, such as `42: congestion`.
    pub fn in_words(self) -> String {
        let description = self.get_description().unwrap_or("not a standard code");
        match self {
            Cause::Cms(code) => format!("{code}: {description}"),
            Cause::Cme(code) => format!("CME {code}: {description}"),
            _ => self.find_name_and_description().map_or_default(|(_, description)| description.to_owned()),
        }
    }

    fn find_name_and_description(self) -> Option<(&'static str, &'static str)> {
        NAMED_CAUSES.iter().find(|(cause, ..)| *cause == self).map(|&(_, name, description)| (name, description))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Cms(code) => write!(f, "cms:{code}"),
            Cause::Cme(code) => write!(f, "cme:{code}"),
            _ => self.find_name_and_description().map_or(Ok(()), |(name, _)| f.write_str(name)),
        }
    }
}

/// A string that is not the name of a [`Cause`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("unknown cause `{0}`")]
pub struct UnknownCauseError(String);

impl FromStr for Cause {
    type Err = UnknownCauseError;

    fn from_str(text: &str) -> Result<Cause, UnknownCauseError> {
        match text.split_once(':') {
            Some(("cms", code)) => code.parse().ok().map(Cause::Cms),
            Some(("cme", code)) => code.parse().ok().map(Cause::Cme),
            _ => NAMED_CAUSES.iter().find(|(_, name, _)| *name == text).map(|&(cause, ..)| cause),
        }
        .ok_or_else(|| UnknownCauseError(text.to_owned()))
    }
}

serde_as_text!(Cause, "a cause such as \"cms:42\"");

#[cfg(test)]
mod tests {
    use super::{CME_CODES, CMS_CODES, Cause, Failure};

    #[test]
    fn code_tables_are_sorted_for_binary_search() {
        for table in [CMS_CODES, CME_CODES] {
            assert!(table.is_sorted_by(|first, second| first.0 < second.0));
        }
    }

    #[test]
    fn only_codes_that_rule_out_acceptance_are_refusals() {
        for code in [2, 17, 34, 38, 102, 111, 127, 197, 332, 500, 3870] {
            assert_eq!(Cause::Cms(code).after_submission(), Failure::Unknown, "{code}");
        }
        for cause in [22, 41, 42, 47, 331].map(Cause::Cms).into_iter().chain([Cause::Cme(30)]) {
            assert_eq!(cause.after_submission(), Failure::Temporary, "{cause}");
        }
        assert_eq!(Cause::Cms(22).in_words(), "22: congestion");
    }
}
