//! Alphabet selection and the splitting of a text into parts.

use super::{gsm7, ucs2};

/// The encoding of the content of a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alphabet {
    /// Seven bits per character, or 14 for a character of the extension table.
    Gsm7,
    /// 8-bit data.
    Octets,
    /// Big-endian UTF-16.
    Ucs2,
}

impl Alphabet {
    /// Returns the alphabet that `dcs` selects. Reserved values select GSM-7, and compressed text is treated as octets.
    #[inline]
    pub fn of_dcs(dcs: u8) -> Alphabet {
        static ALPHABET_BY_DCS: [Alphabet; 256] = {
            let mut alphabets = [Alphabet::Gsm7; 256];
            let mut index = 0;
            while index < alphabets.len() {
                alphabets[index] = Alphabet::decode_dcs(index as u8);
                index += 1;
            }
            alphabets
        };
        ALPHABET_BY_DCS[usize::from(dcs)]
    }

    const fn decode_dcs(dcs: u8) -> Alphabet {
        match (dcs >> 4, dcs & 0x0C) {
            (2 | 3 | 6 | 7, _) | (0..=7, 0x04) | (0xF, 0x04 | 0x0C) => Alphabet::Octets,
            (0..=7, 0x08) | (0xE, _) => Alphabet::Ucs2,
            _ => Alphabet::Gsm7,
        }
    }

    /// Returns the data coding scheme for this alphabet with no message class.
    #[inline]
    pub fn dcs(self) -> u8 {
        match self {
            Alphabet::Gsm7 => 0x00,
            Alphabet::Octets => 0x04,
            Alphabet::Ucs2 => 0x08,
        }
    }

    /// Appends the text of unpacked septets (default tables) or of octets. 8-bit data is decoded as Latin-1.
    #[inline]
    pub fn decode(self, units: &[u8], output: &mut String) {
        match self {
            Alphabet::Gsm7 => gsm7::decode(units, output),
            Alphabet::Octets => output.extend(units.iter().copied().map(char::from)),
            Alphabet::Ucs2 => ucs2::decode(units, output),
        }
    }

    /// Returns the capacity in units of each part of a message with an 8-bit reference.
    #[inline]
    pub(crate) const fn get_part_capacity(self) -> usize {
        self.get_capacities().1
    }

    /// Returns the capacity in units of a single-part message, and of each part of a message with an 8-bit reference.
    #[inline]
    const fn get_capacities(self) -> (usize, usize) {
        match self {
            Alphabet::Gsm7 => (160, 153),
            Alphabet::Octets => (140, 134),
            Alphabet::Ucs2 => (70, 67),
        }
    }
}

/// The alphabet and part count of a text, assuming 8-bit concatenation references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// GSM-7 if it has every character, and otherwise UCS-2.
    pub alphabet: Alphabet,
    /// At least 1. A text of more than [`Layout::PARTS_MAX`] cannot be sent.
    pub parts: usize,
    /// Septets or 16-bit units in the whole text.
    pub units: usize,
}

impl Layout {
    /// The maximum part count, which the header stores in one octet.
    pub const PARTS_MAX: usize = 255;

    /// Returns the layout of `text` with the fewest parts.
    #[inline]
    pub fn of(text: &str) -> Layout {
        let mut layout = match gsm7::count_septets(text) {
            Some(units) => Layout { alphabet: Alphabet::Gsm7, parts: 1, units },
            None => Layout { alphabet: Alphabet::Ucs2, parts: 1, units: ucs2::measure_prefix(text, usize::MAX).1 },
        };
        let (single_part_capacity, part_capacity) = layout.alphabet.get_capacities();
        if layout.units > single_part_capacity {
            // A part has at most one unused unit, so the text is scanned only if those units could add a part.
            layout.parts = layout.units.div_ceil(part_capacity);
            if layout.units > layout.parts * (part_capacity - 1) + 1 {
                layout.parts = layout.split(text).count();
            }
        }
        layout
    }

    /// Returns the prefix of `remaining` that is the next part. It never ends inside an escape pair or a surrogate pair.
    #[inline]
    pub fn next_part<'a>(&self, remaining: &'a str) -> &'a str {
        let (_, part_capacity) = self.alphabet.get_capacities();
        match self.alphabet {
            _ if self.parts <= 1 => remaining,
            Alphabet::Gsm7 => gsm7::find_prefix(remaining, part_capacity),
            Alphabet::Ucs2 => &remaining[..ucs2::measure_prefix(remaining, part_capacity).0],
            Alphabet::Octets => {
                &remaining[..remaining.char_indices().nth(part_capacity).map_or(remaining.len(), |(end, _)| end)]
            }
        }
    }

    /// Returns every part of `text`, in order. An empty text is one empty part.
    pub fn split(self, text: &str) -> impl Iterator<Item = &str> {
        let mut unsplit = Some(text);
        std::iter::from_fn(move || {
            let remaining = unsplit?;
            let part = self.next_part(remaining);
            unsplit = Some(&remaining[part.len()..]).filter(|remaining| !remaining.is_empty());
            Some(part)
        })
    }
}
