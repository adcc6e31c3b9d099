//! The reasons for which a phone does not display a part that the network has accepted.

use crate::base::parse::named_enum;
use crate::protocol::pdu::{Alphabet, Submit};

named_enum! {
    pub enum DisplayFailure as "display failure" {
        /// TP-PID 0x40 (3GPP TS 23.040, 9.2.3.9).
        TypeZero,
        /// TP-PID 0x7C to 0x7F.
        DataDownload,
        /// TP-PID 0x21 to 0x3E.
        TelematicDevice,
        /// TP-DCS 0xC0 to 0xCF (3GPP TS 23.038, 4).
        DiscardedIndication,
        Compressed,
        BinaryData,
        ApplicationPort,
        /// The validity period ends before the part reaches the phone.
        Expired,
    }
}

impl DisplayFailure {
    /// Returns the reason that follows from the PDU alone, if any.
    #[inline]
    pub fn from_submit(submit: &Submit) -> Option<DisplayFailure> {
        // A header of 6 octets that starts with the concatenation element cannot contain a port element.
        let header = submit.data.header();
        let is_plain_header = header.is_empty() || header.len() == 6 && header[1] == 0;
        if submit.pid == 0 && submit.data.dcs() & !0x08 == 0 && is_plain_header {
            return None;
        }
        DisplayFailure::from_uncommon_submit(submit)
    }

    #[cold]
    fn from_uncommon_submit(submit: &Submit) -> Option<DisplayFailure> {
        Some(match (submit.pid, submit.data.dcs()) {
            (0x40, _) => DisplayFailure::TypeZero,
            (0x7C..=0x7F, _) => DisplayFailure::DataDownload,
            (0x21..=0x3E, _) => DisplayFailure::TelematicDevice,
            (_, 0xC0..=0xCF) => DisplayFailure::DiscardedIndication,
            (_, 0x20..=0x3F | 0x60..=0x7F) => DisplayFailure::Compressed,
            _ if submit.data.ports().is_some() => DisplayFailure::ApplicationPort,
            _ if submit.data.alphabet() == Alphabet::Octets => DisplayFailure::BinaryData,
            _ => return None,
        })
    }

    pub fn describe_cause(self) -> &'static str {
        match self {
            DisplayFailure::TypeZero => "TP-PID 0x40 (short message type 0) makes a phone discard it",
            DisplayFailure::DataDownload => "its TP-PID makes it a data download for the SIM or the device",
            DisplayFailure::TelematicDevice => "its TP-PID routes it to a fax, e-mail or other telematic service",
            DisplayFailure::DiscardedIndication => "its TP-DCS makes it a message-waiting indication to be discarded",
            DisplayFailure::Compressed => "its TP-DCS marks it as compressed, which phones do not decode",
            DisplayFailure::BinaryData => "its TP-DCS marks it as 8-bit data, which has no character set",
            DisplayFailure::ApplicationPort => "its header addresses an application port",
            DisplayFailure::Expired => "its validity period (TP-VP) ends before it can be delivered",
        }
    }
}
