//! What a receiver must accept or ignore in a PDU: national language tables, fillers, malformed headers and reports.

use gsmrig::pdu::{Address, Incoming, Joiner, PduError, ReportStatus, StatusReport, Submit, UserData};

const ESCAPE: u8 = 0x1B;
const SINGLE_SHIFT: u8 = 0x24;
const LOCKING_SHIFT: u8 = 0x25;
const TIMESTAMP: &str = "62210190540000";
const RECIPIENT_HEX: &str = "0C91447700094065";

fn parse_number(input: &str) -> Address {
    input.parse().unwrap()
}

fn build_user_data(elements: &[u8], septets: &[u8]) -> UserData {
    let header = [&[elements.len() as u8], elements].concat();
    UserData::from_units(0, &header, septets).unwrap()
}

/// Decodes `septets` after a round trip through an SMS-SUBMIT with these header `elements`.
fn decode_text(elements: &[u8], septets: &[u8]) -> String {
    let mut hex = Vec::new();
    Submit::new(parse_number("+447700900456"), build_user_data(elements, septets)).write_hex(&mut hex);
    Submit::from_hex(&hex).unwrap().data.to_text()
}

fn parse_report(address_hex: &str, trailing_hex: &str) -> Result<StatusReport, PduError> {
    let hex = format!("000611{address_hex}{TIMESTAMP}{TIMESTAMP}00{trailing_hex}");
    match Incoming::from_hex(hex.as_bytes())? {
        Incoming::Report(report) => Ok(report),
        other => panic!("expected a status report, got {other:?}"),
    }
}

#[test]
fn each_single_shift_table_decodes_its_characters() {
    let vectors: [(u8, &[u8], &str); 13] = [
        (1, b"\x47\x49\x53\x63\x67\x69\x73", "ĞİŞçğış"),
        (2, b"\x09\x41\x49\x4F\x55\x61\x69\x6F\x75", "çÁÍÓÚáíóú"),
        (3, b"\x05\x0B\x12\x1F\x5B\x5C\x7B\x7F", "êÔΦÊÃÕãâ"),
        (4, b"\x19\x1A\x22\x2B", "০১৮৲"),
        (5, b"\x19\x1C\x25", "।૦૯"),
        (6, b"\x1A\x1C\x25\x39", "॥०९॰"),
        (7, b"\x1C\x25\x26", "೦೯ೞ"),
        (8, b"\x1C\x25\x2E", "൦൯ൺ"),
        (9, b"\x1C\x25\x2C", "୦୯ୱ"),
        (10, b"\x1C\x23\x25", "੦੭੯"),
        (11, b"\x1C\x24\x25\x26", "௦௮௯௳"),
        (12, b"\x1C\x22\x23\x25", "౦౬౭౯"),
        (13, b"\x1C\x25\x33", "\u{6F0}\u{6F9}\u{61F}"),
    ];
    for (language, codes, expected) in vectors {
        let decode_escaped = |codes: &[u8]| {
            let septets: Vec<u8> = codes.iter().flat_map(|&code| [ESCAPE, code]).collect();
            decode_text(&[SINGLE_SHIFT, 1, language], &septets)
        };
        assert_eq!(decode_escaped(codes), expected, "language {language}");
        assert_eq!(
            decode_escaped(b"\x0A\x14\x28\x29\x2F\x3C\x3D\x3E\x40\x65"),
            "\x0C^{}\\[~]|€",
            "language {language}"
        );
        assert_eq!(decode_text(&[SINGLE_SHIFT, 1, language], b"\x00\x04A"), "@èA", "language {language}");
    }
}

#[test]
fn each_locking_shift_table_decodes_its_characters() {
    let vectors: [(u8, &[u8], &str); 13] = [
        (1, b"\x04\x07\x0B\x0C\x1C\x1D\x40\x60", "€ıĞğŞşİç"),
        (2, b"\x04\x40\x5D", "è¡Ñ"),
        (3, b"\x04\x15\x24\x5B\x60\x7D", "ê∞ºÃ~`"),
        (4, b"\x03\x15\x42", "অকম"),
        (5, b"\x03\x15\x42", "અકમ"),
        (6, b"\x2F\x42\x4C\x5F\x27\x59", "नमस्ते"),
        (7, b"\x15\x24\x3D", "ಕಡಪ"),
        (8, b"\x03\x15\x42", "അകമ"),
        (9, b"\x03\x15\x42", "ଅକମ"),
        (10, b"\x03\x15\x42", "ਅਕਮ"),
        (11, b"\x03\x15\x42", "அகம"),
        (12, b"\x03\x15\x42", "అకమ"),
        (13, b"\x00\x25\x1A\x53", "\u{627}\u{631}\u{62F}\u{648}"),
    ];
    for (language, septets, expected) in vectors {
        let elements = [LOCKING_SHIFT, 1, language];
        assert_eq!(decode_text(&elements, septets), expected, "language {language}");
        assert_eq!(decode_text(&elements, b"az 09,.\r\n\x1B\x65"), "az 09,.\r\n€", "language {language}");
    }
}

#[test]
fn no_locking_shift_table_repeats_a_character() {
    let septets: Vec<u8> = (0..128).filter(|&septet| septet != ESCAPE).collect();
    for language in 1..=13 {
        let mut characters: Vec<char> = decode_text(&[LOCKING_SHIFT, 1, language], &septets).chars().collect();
        assert_eq!(characters.len(), 127);
        characters.retain(|&character| character != ' ');
        characters.sort_unstable();
        assert!(characters.is_sorted_by(|first, second| first < second), "language {language}");
    }
}

#[test]
fn shift_elements_combine_and_fall_back() {
    let vectors: [(&[u8], &[u8], &str); 9] = [
        // The two tables may belong to different languages.
        (&[LOCKING_SHIFT, 1, 1, SINGLE_SHIFT, 1, 2], b"\x1C\x1B\x61", "Şá"),
        // An escaped code that is undefined is displayed from the locking shift table.
        (&[SINGLE_SHIFT, 1, 2, LOCKING_SHIFT, 1, 1], b"\x1B\x1C\x1B\x1B", "Ş "),
        // An undefined code of a locking shift table is a space.
        (&[LOCKING_SHIFT, 1, 11], b"a\x00b", "a b"),
        // Reserved identifiers and elements of the wrong length are ignored.
        (&[SINGLE_SHIFT, 1, 0, LOCKING_SHIFT, 1, 14], b"\x1C\x1B\x53", "ÆS"),
        (&[LOCKING_SHIFT, 1, 1, LOCKING_SHIFT, 1, 255], b"\x1C", "Ş"),
        (&[LOCKING_SHIFT, 2, 1, 1], b"\x1C", "Æ"),
        // The last of repeated elements applies.
        (&[LOCKING_SHIFT, 1, 1, LOCKING_SHIFT, 1, 3], b"\x1C", "Â"),
        (&[0, 3, 7, 2, 1, SINGLE_SHIFT, 1, 1], b"\x1B\x53", "Ş"),
        (&[SINGLE_SHIFT, 1, 1], b"a\x1B", "a\u{FFFD}"),
    ];
    for (elements, septets, expected) in vectors {
        assert_eq!(decode_text(elements, septets), expected, "{elements:02X?}");
    }
    assert_eq!(UserData::from_units(8, &[3, LOCKING_SHIFT, 1, 6], b"\0A").unwrap().to_text(), "A");
}

#[test]
fn each_part_of_a_message_uses_its_own_shift_tables() {
    let parts = [
        build_user_data(&[0, 3, 7, 4, 1, SINGLE_SHIFT, 1, 1], b"a\x1B"),
        build_user_data(&[0, 3, 7, 4, 2, SINGLE_SHIFT, 1, 1], b"\x53"),
        build_user_data(&[0, 3, 7, 4, 3], b"\x1C"),
        build_user_data(&[0, 3, 7, 4, 4, LOCKING_SHIFT, 1, 3], b"\x1C"),
    ];
    let mut joiner = Joiner::default();
    let texts: Vec<_> = parts.iter().filter_map(|part| joiner.push(parse_number("1"), part)).collect();
    assert_eq!(texts, ["aŞÆÂ"]);
}

#[test]
fn a_header_whose_last_element_is_incomplete_is_ignored_entirely() {
    let valid_elements = [0, 3, 7, 2, 1, 4, 2, 240, 241, LOCKING_SHIFT, 1, 1];
    let data = build_user_data(&valid_elements, b"\x1C");
    assert_eq!((data.concat().unwrap().total, data.ports(), data.to_text()), (2, Some((240, 241)), "Ş".into()));
    for incomplete_element in [&[0x70][..], &[0x70, 1], &[0x70, 3, 0, 0], &[0, 3, 7, 2]] {
        let data = build_user_data(&[&valid_elements, incomplete_element].concat(), b"\x1C");
        assert_eq!((data.concat(), data.ports(), data.to_text()), (None, None, "Æ".into()), "{data:?}");
    }
}

#[test]
fn misplaced_fillers_are_accepted_from_the_network_but_not_from_a_sender() {
    for (address_hex, expected) in [
        ("05812143F5", "12345"),
        ("0581214305", "12345"),
        ("06812143F5", "12345"),
        ("0881F132FF54", "12345"),
        ("0D91447700F9045600", "+447700940650"),
    ] {
        let deliver_hex = format!("0004{address_hex}0000{TIMESTAMP}0141");
        let Ok(Incoming::Deliver(deliver)) = Incoming::from_hex(deliver_hex.as_bytes()) else {
            panic!("{address_hex}")
        };
        assert_eq!(deliver.from, parse_number(expected), "{address_hex}");
        assert_eq!(parse_report(address_hex, "").unwrap().to, parse_number(expected), "{address_hex}");
        let submit_error = Submit::from_hex(format!("000100{address_hex}00000141").as_bytes()).err();
        assert_eq!(submit_error, (address_hex != "05812143F5").then_some(PduError::BadAddress), "{address_hex}");
    }
    let hex = format!("049144FF2104{RECIPIENT_HEX}0000{TIMESTAMP}0141");
    let Ok(Incoming::Deliver(deliver)) = Incoming::from_hex(hex.as_bytes()) else { panic!("{hex}") };
    assert_eq!(deliver.smsc, Some(parse_number("+4412")));
}

#[test]
fn unparsable_octets_after_the_status_of_a_report_are_ignored() {
    let expected = parse_report(RECIPIENT_HEX, "").unwrap();
    for trailing_hex in ["000000", "4012", "80", "81", "0700", "04A1", "0405E8", "0100CAFE", "FFFF00"] {
        assert_eq!(parse_report(RECIPIENT_HEX, trailing_hex).as_ref(), Ok(&expected), "{trailing_hex}");
    }
    // A reserved indicator bit does not hide the fields before the octets that it announces.
    assert_eq!(parse_report(RECIPIENT_HEX, "0C0141BEEF").unwrap().data.unwrap().to_text(), "A");
    assert_eq!(parse_report("0091", "4012"), Err(PduError::TrailingOctets));
}

#[test]
fn only_status_zero_confirms_delivery() {
    let find_codes = |class| (0..=255).filter(|&code| ReportStatus::of(code) == class).collect::<Vec<u8>>();
    assert_eq!(find_codes(ReportStatus::Delivered), [0x00]);
    assert_eq!(find_codes(ReportStatus::Unconfirmed), [0x01].into_iter().chain(0x10..=0x1F).collect::<Vec<_>>());
    assert_eq!(find_codes(ReportStatus::Pending), (0x20..=0x25).chain(0x30..=0x3F).collect::<Vec<_>>());
    assert_eq!(ReportStatus::of(0x02), ReportStatus::Failed);
}
