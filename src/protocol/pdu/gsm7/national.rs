//! National language shift tables (3GPP TS 23.038 clause 6.2.1.2), for decoding only.

use super::locking_shift_tables as locking;
use super::single_shift_tables as single;
use super::{BASIC_TABLE, ESCAPE, EXTENSION_TABLE};

/// The Unicode code point of each septet value, or 0 where the table defines no character.
pub type CodeTable = [u16; 128];

/// The single shift and locking shift tables of each national language identifier, starting from identifier 1.
static LANGUAGES: [(&CodeTable, Option<&CodeTable>); 13] = [
    (&single::TURKISH, Some(&locking::TURKISH)),
    (&single::SPANISH, None),
    (&single::PORTUGUESE, Some(&locking::PORTUGUESE)),
    (&single::BENGALI, Some(&locking::BENGALI)),
    (&single::GUJARATI, Some(&locking::GUJARATI)),
    (&single::HINDI, Some(&locking::HINDI)),
    (&single::KANNADA, Some(&locking::KANNADA)),
    (&single::MALAYALAM, Some(&locking::MALAYALAM)),
    (&single::ORIYA, Some(&locking::ORIYA)),
    (&single::PUNJABI, Some(&locking::PUNJABI)),
    (&single::TAMIL, Some(&locking::TAMIL)),
    (&single::TELUGU, Some(&locking::TELUGU)),
    (&single::URDU, Some(&locking::URDU)),
];

/// A national language identifier that the standard assigns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language {
    index: u8,
}

impl Language {
    /// Returns `None` for a reserved `identifier`, whose header element a receiver ignores (clause 6.2.1.2.5).
    pub fn from_identifier(identifier: u8) -> Option<Language> {
        let index = identifier.checked_sub(1)?;
        (usize::from(index) < LANGUAGES.len()).then_some(Language { index })
    }

    fn get_single_shift_table(self) -> &'static CodeTable {
        LANGUAGES[usize::from(self.index)].0
    }

    fn get_locking_shift_table(self) -> Option<&'static CodeTable> {
        LANGUAGES[usize::from(self.index)].1
    }
}

/// The tables that one part's header selects. `None` selects the default alphabet's table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShiftTables {
    /// Replaces the extension table.
    pub single: Option<Language>,
    /// Replaces the basic table.
    pub locking: Option<Language>,
}

impl ShiftTables {
    /// Appends the text of unpacked `septets`. A trailing escape becomes U+FFFD.
    #[cold]
    pub fn decode(self, septets: &[u8], output: &mut String) {
        let mut septets = septets.iter().map(|byte| byte & 0x7F);
        while let Some(septet) = septets.next() {
            output.push(match septet {
                ESCAPE => septets.next().map_or(char::REPLACEMENT_CHARACTER, |next| self.decode_escaped(next)),
                _ => self.decode_unescaped(septet),
            });
        }
    }

    /// A septet that the locking shift table leaves undefined is displayed as a space.
    fn decode_unescaped(self, septet: u8) -> char {
        match self.locking.and_then(Language::get_locking_shift_table) {
            Some(table) => find_character(table, septet).unwrap_or(' '),
            None => BASIC_TABLE[usize::from(septet)],
        }
    }

    /// A septet that the extension table leaves undefined is displayed as if it had no escape (clause 6.2.1.1).
    fn decode_escaped(self, septet: u8) -> char {
        let character = match self.single {
            Some(language) => find_character(language.get_single_shift_table(), septet),
            None => EXTENSION_TABLE.iter().find(|(code, _)| *code == septet).map(|&(_, character)| character),
        };
        character.unwrap_or_else(|| self.decode_unescaped(septet))
    }
}

fn find_character(table: &CodeTable, septet: u8) -> Option<char> {
    char::from_u32(table[usize::from(septet)].into()).filter(|&character| character != '\0')
}
