//! The user data of one part: its coding scheme, an optional header, and text or octets.

use std::fmt;

use super::septets::{self, OCTETS_MAX, Packed, SEPTETS_MAX};
use super::wire::{HAS_HEADER, Reader, Writer, encode_flag};
use super::{Alphabet, Concat, PduError, gsm7, header, ucs2};

/// The user data of one part. It is stored in wire format, so it always fits in one PDU.
#[derive(Clone, PartialEq, Eq)]
pub struct UserData {
    /// The header followed by the content, zero-padded.
    octets: Packed,
    dcs: u8,
    /// In septets for GSM-7 and otherwise in octets, header included.
    length: u8,
    header_octets: u8,
}

impl UserData {
    /// Encodes one `part` of a text, as returned by [`super::Layout::next_part`]. 8-bit text is Latin-1.
    #[inline]
    pub fn text(part: &str, alphabet: Alphabet, concat: Option<Concat>) -> Result<UserData, PduError> {
        let (header, header_octets) = header::encode_concat(concat);
        UserData::build(alphabet.dcs(), &header[..header_octets], |buffer| match alphabet {
            Alphabet::Gsm7 => gsm7::encode_into(part, buffer),
            Alphabet::Ucs2 => ucs2::encode_into(part, buffer),
            Alphabet::Octets => part.chars().try_fold(0, |len, character| {
                let octet = u8::try_from(character).map_err(|_| PduError::NotInAlphabet)?;
                *buffer.get_mut(len).ok_or(PduError::TooLong)? = octet;
                Ok(len + 1)
            }),
        })
    }

    /// Encodes one part of 8-bit data.
    pub fn octets(octets: &[u8], concat: Option<Concat>) -> Result<UserData, PduError> {
        let (header, header_octets) = header::encode_concat(concat);
        UserData::from_units(Alphabet::Octets.dcs(), &header[..header_octets], octets)
    }

    /// `units` are unpacked septets or octets, depending on `dcs`. `header` is empty or starts with its length octet.
    pub fn from_units(dcs: u8, header: &[u8], units: &[u8]) -> Result<UserData, PduError> {
        if header.first().is_some_and(|&len| usize::from(len) + 1 != header.len()) {
            return Err(PduError::BadHeader);
        }
        if Alphabet::of_dcs(dcs) == Alphabet::Gsm7 && !units.is_ascii() {
            return Err(PduError::NotInAlphabet);
        }
        UserData::build(dcs, header, |buffer| {
            buffer.get_mut(..units.len()).ok_or(PduError::TooLong)?.copy_from_slice(units);
            Ok(units.len())
        })
    }

    /// `write_units` writes the content into the buffer after the header, and returns the unit count.
    #[inline(always)]
    fn build(
        dcs: u8,
        header: &[u8],
        write_units: impl FnOnce(&mut [u8]) -> Result<usize, PduError>,
    ) -> Result<UserData, PduError> {
        let mut data = UserData { octets: [0; _], dcs, length: 0, header_octets: 0 };
        let mut units = [0; SEPTETS_MAX + gsm7::BUFFER_PADDING];
        let is_packed = data.alphabet() == Alphabet::Gsm7;
        let (buffer, start, length_max) = match is_packed {
            true => (&mut units[..], septets::count_header_septets(header.len()), SEPTETS_MAX),
            false => (&mut data.octets[..], header.len(), OCTETS_MAX),
        };
        let length = start + write_units(buffer.get_mut(start..).ok_or(PduError::TooLong)?)?;
        if length > length_max {
            return Err(PduError::TooLong);
        }
        if is_packed {
            septets::pack(units.first_chunk().expect("`units` is longer than one part"), &mut data.octets);
        }
        if !header.is_empty() {
            data.octets[..header.len()].copy_from_slice(header);
        }
        data.length = length as u8;
        data.header_octets = header.len() as u8;
        Ok(data)
    }

    /// Returns the data coding scheme (TP-DCS).
    #[inline]
    pub fn dcs(&self) -> u8 {
        self.dcs
    }

    /// Replaces the coding scheme and keeps the octets. If `dcs` selects another alphabet, they decode differently.
    pub fn with_dcs(mut self, dcs: u8) -> UserData {
        let octets = self.count_octets();
        let was_packed = self.alphabet() == Alphabet::Gsm7;
        self.dcs = dcs;
        self.length = match (was_packed, self.alphabet() == Alphabet::Gsm7) {
            (true, true) => self.length,
            (false, true) => (octets * 8 / 7).max(self.get_content_offset()) as u8,
            (_, false) => octets as u8,
        };
        self
    }

    /// Returns the alphabet that the coding scheme selects.
    #[inline]
    pub fn alphabet(&self) -> Alphabet {
        Alphabet::of_dcs(self.dcs)
    }

    /// Returns the message class: 0 for a flash message, and 1, 2 and 3 for the device, the SIM and an attached terminal.
    pub fn class(&self) -> Option<u8> {
        matches!(self.dcs >> 4, 1 | 3 | 5 | 7 | 0xF).then_some(self.dcs & 0x03)
    }

    /// Returns the concatenation element, if this is a part of a multipart message.
    #[inline]
    pub fn concat(&self) -> Option<Concat> {
        header::find_concat(self.header())
    }

    /// Returns the destination port and the source port.
    #[inline]
    pub fn ports(&self) -> Option<(u16, u16)> {
        header::find_ports(self.header())
    }

    /// Returns the header including its length octet, or an empty slice.
    #[inline]
    pub fn header(&self) -> &[u8] {
        &self.octets[..usize::from(self.header_octets)]
    }

    /// Returns the header and the content in wire format, with septets packed.
    pub fn as_octets(&self) -> &[u8] {
        &self.octets[..self.count_octets()]
    }

    /// Whether nothing follows the header.
    #[inline]
    pub fn is_empty(&self) -> bool {
        usize::from(self.length) == self.get_content_offset()
    }

    /// Returns the remaining capacity in septets or octets.
    #[inline]
    pub fn room(&self) -> usize {
        (if self.alphabet() == Alphabet::Gsm7 { SEPTETS_MAX } else { OCTETS_MAX }).saturating_sub(self.length.into())
    }

    /// Appends the content after the header: unpacked septets for GSM-7, and otherwise octets.
    pub fn append_units(&self, output: &mut Vec<u8>) {
        self.with_units(|units| output.extend_from_slice(units));
    }

    /// Appends the decoded text, using the national language shift tables that the header selects.
    ///
    /// A trailing escape or a lone surrogate becomes U+FFFD, and 8-bit data is decoded as Latin-1.
    #[inline]
    pub fn append_text(&self, output: &mut String) {
        self.with_units(|units| self.decode_units(units, output));
    }

    /// Returns the text of consecutive `parts` of one message.
    ///
    /// The units of adjacent parts with the same encoding are concatenated before decoding, because some senders split
    /// an escape sequence or a surrogate pair across parts.
    pub(crate) fn decode_parts<'a>(parts: impl IntoIterator<Item = &'a UserData>) -> String {
        let mut text = String::new();
        let mut units = Vec::new();
        let mut parts = parts.into_iter().peekable();
        while let Some(part) = parts.next() {
            part.append_units(&mut units);
            if parts.peek().is_none_or(|next| next.get_encoding() != part.get_encoding()) {
                part.decode_units(&units, &mut text);
                units.clear();
            }
        }
        text
    }

    /// Returns the alphabet and, for GSM-7, any national language tables.
    #[inline]
    fn get_encoding(&self) -> (Alphabet, Option<gsm7::ShiftTables>) {
        match self.alphabet() {
            Alphabet::Gsm7 => (Alphabet::Gsm7, header::find_shift_tables(self.header())),
            alphabet => (alphabet, None),
        }
    }

    #[inline]
    fn decode_units(&self, units: &[u8], output: &mut String) {
        match self.get_encoding() {
            (_, Some(shift_tables)) => shift_tables.decode(units, output),
            (alphabet, None) => alphabet.decode(units, output),
        }
    }

    /// Returns the text that [`UserData::append_text`] appends.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        self.append_text(&mut text);
        text
    }

    #[inline]
    fn with_units(&self, consume: impl FnOnce(&[u8])) {
        let content = self.get_content_offset()..usize::from(self.length);
        match self.alphabet() {
            Alphabet::Gsm7 => consume(&septets::unpack(&self.octets)[content]),
            Alphabet::Octets | Alphabet::Ucs2 => consume(&self.octets[content]),
        }
    }

    #[inline]
    fn get_content_offset(&self) -> usize {
        let header_octets = usize::from(self.header_octets);
        if self.alphabet() == Alphabet::Gsm7 { septets::count_header_septets(header_octets) } else { header_octets }
    }

    #[inline]
    fn count_octets(&self) -> usize {
        let length = usize::from(self.length);
        if self.alphabet() == Alphabet::Gsm7 { septets::count_packed_octets(length) } else { length }
    }

    /// Returns the TP-UDHI bit for the first octet of a PDU.
    #[inline]
    pub(super) fn encode_header_flag(&self) -> u8 {
        encode_flag(self.header_octets > 0, HAS_HEADER)
    }

    #[inline]
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.write_octets([self.length]);
        writer.write_prefix(self.count_octets(), &self.octets);
    }

    #[inline(always)]
    pub(super) fn read(reader: &mut Reader, first_octet: u8, dcs: u8) -> Result<UserData, PduError> {
        let mut data = UserData { octets: [0; _], dcs, length: reader.read_octet()?, header_octets: 0 };
        let count = data.count_octets();
        if count > OCTETS_MAX {
            return Err(PduError::TooLong);
        }
        let octets = reader.read_slice(count)?;
        data.octets[..count].copy_from_slice(octets);
        if first_octet & HAS_HEADER != 0 {
            data.header_octets = octets.first().ok_or(PduError::BadHeader)?.saturating_add(1);
            if data.get_content_offset() > usize::from(data.length) {
                return Err(PduError::BadHeader);
            }
        }
        Ok(data)
    }
}

impl fmt::Debug for UserData {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("UserData");
        fields.field("dcs", &self.dcs).field("header", &self.header()).field("text", &self.to_text()).finish()
    }
}
