//! SMS-SUBMIT: one part sent from a handset to the SMSC.

use super::address::FillerRule;
use super::wire::{self, REPLY_PATH, TYPE_BITS, encode_flag};
use super::{Address, Concat, Layout, PduError, UserData, Validity};

const SUBMIT: u8 = 0x01;
const REJECT_DUPLICATES: u8 = 0x04;
const STATUS_REPORT_REQUEST: u8 = 0x20;

/// One part sent from a handset to the SMSC (service centre).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submit {
    /// The SMSC address. If `None`, the modem uses the address stored on the SIM.
    pub smsc: Option<Address>,
    /// The message reference (TP-MR), which modems usually overwrite.
    pub reference: u8,
    /// The recipient.
    pub to: Address,
    /// Requests a status report (TP-SRR).
    pub report_wanted: bool,
    /// Requests that the SMSC reject a duplicate of a part that it still holds (TP-RD).
    pub reject_duplicates: bool,
    /// Allows a reply to use this SMSC (TP-RP).
    pub reply_path: bool,
    /// The protocol identifier, which is 0 for a plain message.
    pub pid: u8,
    /// How long the SMSC retries delivery.
    pub validity: Validity,
    /// The text or octets.
    pub data: UserData,
}

impl Submit {
    /// Creates a submission with the default SMSC, PID 0 and no status report request.
    #[inline]
    pub fn new(to: Address, data: UserData) -> Submit {
        Submit {
            smsc: None,
            reference: 0,
            to,
            report_wanted: false,
            reject_duplicates: false,
            reply_path: false,
            pid: 0,
            validity: Validity::Absent,
            data,
        }
    }

    /// Splits `text` into submissions in the alphabet that it needs. A handset joins parts that have the same `reference`.
    pub fn split(to: Address, text: &str, reference: u8) -> Result<Vec<Submit>, PduError> {
        let layout = Layout::of(text);
        let total = u8::try_from(layout.parts).map_err(|_| PduError::TooManyParts)?;
        let encode_part = |(part, sequence)| {
            let concat = (total > 1).then_some(Concat { reference: reference.into(), total, sequence, wide: false });
            Ok(Submit::new(to, UserData::text(part, layout.alphabet, concat)?))
        };
        layout.split(text).zip(1..=total).map(encode_part).collect()
    }

    /// Appends upper-case hex, SMSC field first, and returns the length parameter for `AT+CMGS`.
    #[inline]
    pub fn write_hex(&self, output: &mut Vec<u8>) -> usize {
        let flags = encode_flag(self.report_wanted, STATUS_REPORT_REQUEST)
            | encode_flag(self.reject_duplicates, REJECT_DUPLICATES)
            | encode_flag(self.reply_path, REPLY_PATH);
        wire::write_hex(self.smsc.as_ref(), output, |writer| {
            writer.write_octets([
                SUBMIT | flags | self.validity.encode_format_bits() | self.data.encode_header_flag(),
                self.reference,
            ]);
            self.to.write(writer);
            writer.write_octets([self.pid, self.data.dcs()]);
            self.validity.write(writer);
            self.data.write(writer);
        })
    }

    /// Parses hex of either case, SMSC field first. Every length in it must be exact.
    #[inline]
    pub fn from_hex(hex: &[u8]) -> Result<Submit, PduError> {
        wire::read_hex(hex, FillerRule::Strict, |smsc, reader| {
            let [first_octet, reference] = reader.read_array()?;
            if first_octet & TYPE_BITS != SUBMIT {
                return Err(PduError::WrongType(first_octet & TYPE_BITS));
            }
            let to = Address::read(reader, FillerRule::Strict)?;
            let [pid, dcs] = reader.read_array()?;
            let submit = Submit {
                smsc,
                reference,
                to,
                report_wanted: first_octet & STATUS_REPORT_REQUEST != 0,
                reject_duplicates: first_octet & REJECT_DUPLICATES != 0,
                reply_path: first_octet & REPLY_PATH != 0,
                pid,
                validity: Validity::read(reader, first_octet)?,
                data: UserData::read(reader, first_octet, dcs)?,
            };
            if reader.is_empty() { Ok(submit) } else { Err(PduError::TrailingOctets) }
        })
    }
}
