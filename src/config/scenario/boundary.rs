//! The boundary cases of SMS encoding, which a sweep's coverage reports.

use crate::base::parse::named_enum;
use crate::protocol::pdu::{Alphabet, UserData};

named_enum! {
    pub enum Boundary as "boundary" {
        Empty,
        FullGsm7,
        FullUcs2,
        SplitGsm7,
        SplitUcs2,
        EscapePairAtCut,
        SurrogatePairAtCut,
        ThirdPart,
    }
}

impl Boundary {
    #[inline]
    pub fn classify_part(data: &UserData) -> Option<Boundary> {
        let select_by_alphabet = |gsm7, ucs2| Some(if data.alphabet() == Alphabet::Gsm7 { gsm7 } else { ucs2 });
        match data.concat() {
            None if data.is_empty() => Some(Boundary::Empty),
            None if data.room() == 0 => select_by_alphabet(Boundary::FullGsm7, Boundary::FullUcs2),
            None => None,
            Some(concat) if concat.sequence < concat.total && data.room() > 0 => {
                select_by_alphabet(Boundary::EscapePairAtCut, Boundary::SurrogatePairAtCut)
            }
            Some(concat) if concat.sequence >= 3 => Some(Boundary::ThirdPart),
            Some(_) => select_by_alphabet(Boundary::SplitGsm7, Boundary::SplitUcs2),
        }
    }
}
