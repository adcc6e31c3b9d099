//! PDUs from the SMSC to a handset: SMS-DELIVER and SMS-STATUS-REPORT.

use serde::{Deserialize, Serialize};

use super::address::FillerRule;
use super::wire::{self, REPLY_PATH, Reader, TYPE_BITS, encode_flag};
use super::{Address, PduError, Timestamp, UserData};

const DELIVER: u8 = 0x00;
const STATUS_REPORT: u8 = 0x02;
/// The standard requires a handset to process this type as an SMS-DELIVER.
const RESERVED_TYPE: u8 = 0x03;
const NO_MORE_MESSAGES: u8 = 0x04;
const STATUS_REPORT_INDICATION: u8 = 0x20;

/// The bits of a report's parameter indicator.
const HAS_PID: u8 = 0x01;
const HAS_DCS: u8 = 0x02;
const HAS_DATA: u8 = 0x04;
const INDICATOR_EXTENSION: u8 = 0x80;

/// A PDU from the SMSC (service centre) to a handset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incoming {
    /// A part of a message.
    Deliver(Deliver),
    /// The delivery status of a submitted part.
    Report(StatusReport),
}

/// A parsed PDU, and whether it had octets that could not be parsed.
struct ParsedPdu {
    incoming: Incoming,
    has_ignored_octets: bool,
}

impl Incoming {
    /// Parses hex of either case, SMSC field first.
    ///
    /// Only a SIM's FF padding may follow the last field of an SMS-DELIVER. In a status report, octets after TP-ST
    /// that cannot be parsed are ignored (3GPP TS 23.040 clause 9.2.3.27).
    pub fn from_hex(hex: &[u8]) -> Result<Incoming, PduError> {
        Incoming::parse_hex(hex).map(|parsed| parsed.incoming)
    }

    /// Like `from_hex`, but fails if any octets would be ignored.
    pub(crate) fn from_exact_hex(hex: &[u8]) -> Result<Incoming, PduError> {
        let parsed = Incoming::parse_hex(hex)?;
        if parsed.has_ignored_octets { Err(PduError::TrailingOctets) } else { Ok(parsed.incoming) }
    }

    /// Like `from_hex`, but also accepts a PDU without the SMSC field, which some modems omit.
    pub(crate) fn from_modem_hex(hex: &[u8]) -> Result<Incoming, PduError> {
        Incoming::from_exact_hex(hex).or_else(|_| {
            // An exact parse comes first, because a misaligned PDU can look like a report with trailing octets.
            let hex_with_smsc = [b"00", hex].concat();
            Incoming::from_exact_hex(&hex_with_smsc)
                .or_else(|_| Incoming::from_hex(hex))
                .or_else(|_| Incoming::from_hex(&hex_with_smsc))
        })
    }

    fn parse_hex(hex: &[u8]) -> Result<ParsedPdu, PduError> {
        wire::read_hex(hex, FillerRule::Lenient, |smsc, reader| {
            let first_octet = reader.read_octet()?;
            let incoming = match first_octet & TYPE_BITS {
                DELIVER | RESERVED_TYPE => Incoming::Deliver(Deliver::read(smsc, first_octet, reader)?),
                STATUS_REPORT => Incoming::Report(StatusReport::read(smsc, first_octet, reader)?),
                other => return Err(PduError::WrongType(other)),
            };
            let has_ignored_octets = !reader.has_only_padding();
            // With neither a recipient nor a matching length, nothing indicates that the octets are a report.
            if has_ignored_octets && !matches!(&incoming, Incoming::Report(report) if !report.to.symbols().is_empty()) {
                return Err(PduError::TrailingOctets);
            }
            Ok(ParsedPdu { incoming, has_ignored_octets })
        })
    }

    /// Appends upper-case hex, SMSC field first, and returns the TPDU's length.
    pub fn write_hex(&self, output: &mut Vec<u8>) -> usize {
        match self {
            Incoming::Deliver(deliver) => deliver.write_hex(output),
            Incoming::Report(report) => report.write_hex(output),
        }
    }
}

/// One part of an inbound message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deliver {
    /// The SMSC that delivered it.
    pub smsc: Option<Address>,
    /// The sender's number or name.
    pub from: Address,
    /// When the SMSC received it.
    pub time: Timestamp,
    /// The SMSC holds more messages for this recipient.
    pub more_waiting: bool,
    /// The sender requested a status report (TP-SRI).
    pub sender_gets_report: bool,
    /// A reply may use the same SMSC.
    pub reply_path: bool,
    /// The protocol identifier, which is 0 for a plain message.
    pub pid: u8,
    /// The text or octets.
    pub data: UserData,
}

impl Deliver {
    /// Creates a part with PID 0, no SMSC address and no flags.
    pub fn new(from: Address, time: Timestamp, data: UserData) -> Deliver {
        Deliver {
            smsc: None,
            from,
            time,
            more_waiting: false,
            sender_gets_report: false,
            reply_path: false,
            pid: 0,
            data,
        }
    }

    /// Appends upper-case hex, SMSC field first, and returns the TPDU's length.
    pub fn write_hex(&self, output: &mut Vec<u8>) -> usize {
        let flags = encode_flag(!self.more_waiting, NO_MORE_MESSAGES)
            | encode_flag(self.sender_gets_report, STATUS_REPORT_INDICATION)
            | encode_flag(self.reply_path, REPLY_PATH);
        wire::write_hex(self.smsc.as_ref(), output, |writer| {
            writer.write_octets([DELIVER | flags | self.data.encode_header_flag()]);
            self.from.write(writer);
            writer.write_octets([self.pid, self.data.dcs()]);
            writer.write_octets(self.time.0);
            self.data.write(writer);
        })
    }

    fn read(smsc: Option<Address>, first_octet: u8, reader: &mut Reader) -> Result<Deliver, PduError> {
        let from = Address::read(reader, FillerRule::Lenient)?;
        let [pid, dcs] = reader.read_array()?;
        Ok(Deliver {
            smsc,
            from,
            time: Timestamp(reader.read_array()?),
            more_waiting: first_octet & NO_MORE_MESSAGES == 0,
            sender_gets_report: first_octet & STATUS_REPORT_INDICATION != 0,
            reply_path: first_octet & REPLY_PATH != 0,
            pid,
            data: UserData::read(reader, first_octet, dcs)?,
        })
    }
}

/// The delivery status of one submitted part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusReport {
    /// The SMSC that sent the report.
    pub smsc: Option<Address>,
    /// The message reference that `+CMGS` returned for the part.
    pub reference: u8,
    /// The part's recipient.
    pub to: Address,
    /// When the SMSC received the part.
    pub submitted: Timestamp,
    /// When it reached this status.
    pub discharged: Timestamp,
    /// See [`ReportStatus::of`].
    pub status: u8,
    /// Optional user data, which few SMSCs send.
    pub data: Option<Box<UserData>>,
}

impl StatusReport {
    /// Creates a report with no SMSC address and no user data.
    pub fn new(reference: u8, to: Address, submitted: Timestamp, discharged: Timestamp, status: u8) -> StatusReport {
        StatusReport { smsc: None, reference, to, submitted, discharged, status, data: None }
    }

    /// Appends upper-case hex, SMSC field first, and returns the TPDU's length.
    pub fn write_hex(&self, output: &mut Vec<u8>) -> usize {
        let header_flag = self.data.as_ref().map_or(0, |data| data.encode_header_flag());
        wire::write_hex(self.smsc.as_ref(), output, |writer| {
            writer.write_octets([STATUS_REPORT | NO_MORE_MESSAGES | header_flag, self.reference]);
            self.to.write(writer);
            writer.write_octets(self.submitted.0);
            writer.write_octets(self.discharged.0);
            writer.write_octets([self.status]);
            if let Some(data) = &self.data {
                writer.write_octets([HAS_PID | HAS_DCS | HAS_DATA, 0, data.dcs()]);
                data.write(writer);
            }
        })
    }

    fn read(smsc: Option<Address>, first_octet: u8, reader: &mut Reader) -> Result<StatusReport, PduError> {
        Ok(StatusReport {
            smsc,
            reference: reader.read_octet()?,
            to: Address::read_report_recipient(reader)?,
            submitted: Timestamp(reader.read_array()?),
            discharged: Timestamp(reader.read_array()?),
            status: reader.read_octet()?,
            data: StatusReport::read_optional_fields(first_octet, reader),
        })
    }

    /// Leaves `reader` unchanged if the optional fields are absent or malformed.
    fn read_optional_fields(first_octet: u8, reader: &mut Reader) -> Option<Box<UserData>> {
        let mut lookahead = reader.clone();
        let data = StatusReport::read_user_data(first_octet, &mut lookahead).ok()?;
        *reader = lookahead;
        data
    }

    fn read_user_data(first_octet: u8, reader: &mut Reader) -> Result<Option<Box<UserData>>, PduError> {
        let indicator = reader.read_octet()?;
        let mut last_indicator = indicator;
        while last_indicator & INDICATOR_EXTENSION != 0 {
            last_indicator = reader.read_octet()?;
        }
        let mut read_optional_octet = |bit: u8| if indicator & bit == 0 { Ok(0) } else { reader.read_octet() };
        let _pid = read_optional_octet(HAS_PID)?;
        let dcs = read_optional_octet(HAS_DCS)?;
        (indicator & HAS_DATA != 0).then(|| UserData::read(reader, first_octet, dcs).map(Box::new)).transpose()
    }
}

/// The meaning of a report's status code (TP-ST).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReportStatus {
    /// The recipient has received the part.
    Delivered,
    /// The SMSC is still retrying, and another report follows.
    Pending,
    /// Final: the SMSC has stopped retrying, or has replaced the part with another.
    Failed,
    /// Final: the SMSC has completed the transaction, but does not confirm delivery.
    Unconfirmed,
}

impl ReportStatus {
    /// Classifies `status` by 3GPP TS 23.040 clause 9.2.3.15, where only 0x00 means received.
    ///
    /// 0x10 to 0x1F are SMSC-specific completion codes. Reserved values mean "service rejected", which is final.
    #[inline]
    pub fn of(status: u8) -> ReportStatus {
        match status {
            0x00 => ReportStatus::Delivered,
            0x01 | 0x10..=0x1F => ReportStatus::Unconfirmed,
            0x20..=0x25 | 0x30..=0x3F => ReportStatus::Pending,
            _ => ReportStatus::Failed,
        }
    }
}
