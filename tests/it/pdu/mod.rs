//! The PDU codec: test vectors confirmed by an independent dissector, and round trips.

mod receiver;

use std::collections::BTreeMap;

use gsmrig::pdu::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn load_vectors() -> impl Iterator<Item = Value> {
    include_str!("../../data/pdu-vectors.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn get_hex(vector: &Value) -> &[u8] {
    vector["hex"].as_str().unwrap().as_bytes()
}

fn parse_number(input: &str) -> Address {
    input.parse().unwrap()
}

fn get_units(data: &UserData) -> Vec<u8> {
    let mut units = Vec::new();
    data.append_units(&mut units);
    units
}

/// Converts `2026-11-30T23:59:59-05:00` to `26/11/30,23:59:59-20`.
fn format_text_mode_time(iso: &str) -> String {
    let quarters = iso[20..22].parse::<u8>().unwrap() * 4 + iso[23..].parse::<u8>().unwrap() / 15;
    format!("{},{}{quarters:02}", iso[2..10].replace('-', "/"), &iso[11..20])
}

fn get_data_fields(data: &UserData) -> Value {
    let concat = data.concat().map(|concat| {
        let reference_bits = if concat.wide { 16 } else { 8 };
        json!({"ref": concat.reference, "total": concat.total, "seq": concat.sequence, "ref_bits": reference_bits})
    });
    let (alphabet, key, content) = match data.alphabet() {
        Alphabet::Gsm7 => ("gsm7", "text", data.to_text()),
        Alphabet::Ucs2 => ("ucs2", "text", data.to_text()),
        Alphabet::Octets => ("8bit", "data", const_hex::encode_upper(get_units(data))),
    };
    json!({
        "dcs": data.dcs(), "alphabet": alphabet, "class": data.class(), "concat": concat, key: content,
        "udh": Some(const_hex::encode_upper(data.header())).filter(|header| !header.is_empty()),
        "ports": data.ports().map(|(dst, src)| json!({"dst": dst, "src": src})),
    })
}

/// The decoded fields of a vector, and their re-encoding.
struct Decoded {
    fields: Value,
    smsc: Option<Address>,
    peer: Address,
    data: Option<UserData>,
    reencoded: Vec<u8>,
    tpdu_length: usize,
}

fn decode_vector(vector: &Value) -> Decoded {
    let mut reencoded = Vec::new();
    let (tpdu_length, fields, smsc, peer, data) = if vector["direction"] == "mo" {
        let decoded = Submit::from_hex(get_hex(vector)).unwrap();
        let fields = json!({
            "type": "submit", "mr": decoded.reference, "pid": decoded.pid,
            "srr": decoded.report_wanted, "rd": decoded.reject_duplicates, "reply_path": decoded.reply_path,
        });
        let expected = &vector["expect"]["validity"];
        match decoded.validity {
            Validity::Absent => assert!(expected.is_null()),
            Validity::Relative(octet) => assert_eq!(expected["octet"], octet),
            Validity::Absolute(time) => {
                assert_eq!(format_text_mode_time(expected["time"].as_str().unwrap()), time.to_string())
            }
            Validity::Enhanced(octets) => assert_eq!(expected["seconds"], octets[1]),
        }
        (decoded.write_hex(&mut reencoded), fields, decoded.smsc, decoded.to, Some(decoded.data))
    } else {
        match Incoming::from_hex(get_hex(vector)).unwrap() {
            Incoming::Deliver(decoded) => {
                let fields = json!({
                    "type": "deliver", "pid": decoded.pid, "timestamp": decoded.time.to_string(),
                    "more_messages": decoded.more_waiting, "sri": decoded.sender_gets_report,
                });
                (decoded.write_hex(&mut reencoded), fields, decoded.smsc, decoded.from, Some(decoded.data))
            }
            Incoming::Report(decoded) => {
                let status = match vector["expect"]["status_class"].as_str().unwrap() {
                    "completed" if decoded.status == 0 => ReportStatus::Delivered,
                    "completed" if decoded.status == 1 => ReportStatus::Unconfirmed,
                    "temporary_still_trying" => ReportStatus::Pending,
                    _ => ReportStatus::Failed,
                };
                assert_eq!(ReportStatus::of(decoded.status), status);
                let fields = json!({
                    "type": "status_report", "mr": decoded.reference, "status": decoded.status,
                    "timestamp": decoded.submitted.to_string(), "discharge_time": decoded.discharged.to_string(),
                });
                (decoded.write_hex(&mut reencoded), fields, decoded.smsc, decoded.to, decoded.data.map(|data| *data))
            }
        }
    };
    Decoded { fields, smsc, peer, data, reencoded, tpdu_length }
}

#[test]
fn every_vector_decodes_to_its_fields() {
    assert_eq!(load_vectors().count(), 87);
    for vector in load_vectors() {
        let Decoded { fields, smsc, peer, data, .. } = decode_vector(&vector);
        let addresses = json!({"smsc": smsc, "address": peer.to_string(), "toa": peer.toa()});
        let groups = [fields, addresses].into_iter().chain(data.as_ref().map(get_data_fields));
        for (key, actual) in groups.flat_map(|group| group.as_object().unwrap().clone()) {
            let mut expected = vector["expect"][&key].clone();
            if key.contains("time") {
                expected = format_text_mode_time(expected.as_str().unwrap()).into();
            }
            assert_eq!(actual, expected, "{key} of {}", vector["id"]);
        }
        assert_eq!(vector["tpdu_len"], tpdu_length(get_hex(&vector)).unwrap());
    }
}

#[test]
fn every_vector_encodes_to_its_octets() {
    // A parameter indicator of zero is not re-encoded.
    for vector in load_vectors().filter(|vector| vector["decode_only"].is_null() && vector["id"] != "report-pi-zero") {
        let decoded = decode_vector(&vector);
        assert_eq!(decoded.reencoded, get_hex(&vector), "{}", vector["id"]);
        assert_eq!(vector["tpdu_len"], decoded.tpdu_length);
        let Some(data) = decoded.data else { continue };
        assert_eq!(UserData::from_units(data.dcs(), data.header(), &get_units(&data)).as_ref(), Ok(&data));
        if data.ports().is_none() {
            let from_text = UserData::text(&data.to_text(), data.alphabet(), data.concat()).unwrap();
            assert_eq!(from_text.with_dcs(data.dcs()), data, "{}", vector["id"]);
        }
    }
}

#[test]
fn multipart_vectors_split_and_join() {
    let mut groups = BTreeMap::<String, Vec<UserData>>::new();
    for vector in load_vectors() {
        if let Some(full_text) = vector["whole_text"].as_str() {
            let key = format!("{}:{full_text}", vector["group"]);
            groups.entry(key).or_default().extend(decode_vector(&vector).data);
        }
    }
    assert_eq!(groups.len(), 12);
    for (key, parts) in groups {
        let full_text = key.split_once(':').unwrap().1;
        let mut joiner = Joiner::default();
        let joined: Vec<_> = parts.iter().rev().filter_map(|part| joiner.push(parse_number("123"), part)).collect();
        assert_eq!(joined, [full_text]);
        if !parts[0].concat().unwrap().wide {
            let layout = Layout::of(full_text);
            assert_eq!((layout.alphabet, layout.parts), (parts[0].alphabet(), parts.len()));
            assert!(layout.split(full_text).eq(parts.iter().map(UserData::to_text)), "{key}");
        }
    }
}

#[test]
fn separators_in_a_number_are_ignored() {
    for input in ["+44 7700 900-123", " (+44)\u{A0}7700.900.123\r\n", "\u{202A}+44 (7700) 900\u{2013}123\u{202C}"] {
        assert_eq!(parse_number(input), parse_number("+447700900123"), "{input}");
    }
    for national in ["07700900123", "00447700900123", "447700900123"] {
        assert_eq!((parse_number(national).to_string(), parse_number(national).toa()), (national.into(), 129));
    }
    assert_eq!(parse_number("(020) 7946 0000"), parse_number("02079460000"));
}

#[test]
fn an_invalid_number_is_rejected_with_the_cause() {
    for (input, cause) in [
        ("+44 (0)7700 900123", "ambiguous"),
        ("0044 (0) 7700 900123", "ambiguous"),
        ("4.4E+11", "spreadsheet"),
        ("4,47701e11", "spreadsheet"),
        ("447700900123.0", "spreadsheet"),
        ("+07700900123", "country code"),
        ("+447700900123\";+CFUN=0", "'\"'"),
        ("44+7700", "'+'"),
        ("123456789012345678901", "more than 20 digits"),
        (" + ", "no digits"),
    ] {
        let message = input.parse::<Address>().unwrap_err().to_string();
        assert!(message.contains(cause), "{input}: {message}");
    }
    assert!(Address::alphanumeric("Twelve chars").is_err() && Address::alphanumeric("Маяк").is_err());
}

#[test]
fn numbers_compare_strictly_or_loosely() {
    let international = parse_number("+447700900123");
    let national = parse_number("07700900123");
    assert_eq!(parse_number("447700900123").with_toa(145), international);
    assert!(national.same_number(&national.with_toa(0xA1)));
    assert!(!international.same_number(&parse_number("447700900123")) && !international.same_number(&national));
    assert!(international.resembles(&national) && national.resembles(&international));
    assert!(international.resembles(&parse_number("00447700900123")));
    assert!(!international.resembles(&parse_number("07700900124")) && !international.resembles(&parse_number("000")));
    assert_eq!([international.masked(), parse_number("1234").masked()], ["+44…123", "…34"]);
}

#[test]
fn every_address_round_trips_through_json() {
    for address in load_vectors().map(|vector| decode_vector(&vector).peer).chain(Address::alphanumeric("a;1")) {
        assert_eq!(serde_json::from_value::<Address>(json!(address)).unwrap(), address);
    }
    assert!(serde_json::from_value::<Address>(json!("OtterCo")).is_err());
}

#[test]
fn unix_time_becomes_the_calendar_date() {
    let days = (0..50_000).step_by(7).chain(11_015..11_018).chain(47_539..47_542);
    for seconds in days.map(|day: u64| day * 86_400 + day * 7919 % 86_400) {
        let iso = humantime::format_rfc3339(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds));
        let expected = format_text_mode_time(&iso.to_string().replace('Z', "+00:00"));
        assert_eq!(Timestamp::from_unix(seconds as i64).to_string(), expected);
    }
}

#[test]
fn only_gsm7_characters_have_a_width() {
    let mut counts_by_width = [0; 3];
    for character in ('\0'..='\u{FFFF}').chain(['😀', '\u{100AC}', '\u{420AC}', char::MAX]) {
        let mut septets = Vec::new();
        let mut text = String::new();
        let encoded = gsm7::encode(&character.to_string(), &mut septets);
        assert_eq!(gsm7::width(character), encoded.ok().map(|()| septets.len()));
        gsm7::decode(&septets, &mut text);
        assert!(text.chars().eq(encoded.map(|()| character)));
        counts_by_width[septets.len()] += 1;
    }
    assert_eq!(counts_by_width[1..], [127, 10]);
}

#[test]
fn a_truncated_or_overlong_pdu_is_rejected() {
    for vector in load_vectors().filter(|vector| vector["expect"]["type"] != "status_report") {
        let get_error = |hex: &[u8]| match vector["direction"] == "mo" {
            true => Submit::from_hex(hex).err(),
            false => Incoming::from_hex(hex).err(),
        };
        let hex = get_hex(&vector);
        for end in 0..hex.len() {
            assert_eq!(get_error(&hex[..end]), Some(if end % 2 == 0 { PduError::Truncated } else { PduError::NotHex }));
        }
        assert_eq!(get_error(&[hex, b"00"].concat()), Some(PduError::TrailingOctets));
        assert_eq!(get_error(&[b"0x", hex].concat()), Some(PduError::NotHex));
        assert_eq!(get_error(&hex.to_ascii_lowercase()), None);
    }
}

#[test]
fn lengths_inside_a_pdu_must_agree() {
    for (hex, error) in [
        ("0001000B91447700091032000000", PduError::BadAddress),
        ("0001000C914477000910F2000000", PduError::BadAddress),
        ("0041000C91447700091032000000", PduError::BadHeader),
        ("0041000C91447700091032000006050003010201", PduError::BadHeader),
        ("0001000C914477000910320000A1", PduError::TooLong),
        ("0000000C91447700091032000000", PduError::WrongType(0)),
    ] {
        assert_eq!(Submit::from_hex(hex.as_bytes()), Err(error), "{hex}");
    }
}

#[test]
fn sim_record_padding_is_ignored() {
    for vector in load_vectors().filter(|vector| vector["direction"] == "mt") {
        let padded = [get_hex(&vector), b"FFFFFF"].concat();
        assert_eq!(Incoming::from_hex(&padded).unwrap(), Incoming::from_hex(get_hex(&vector)).unwrap());
    }
}

#[test]
fn content_must_fit_its_part_and_alphabet() {
    let make_concat = |wide| Some(Concat { reference: 1, total: 2, sequence: 1, wide });
    for (alphabet, capacities) in
        [(Alphabet::Gsm7, [160, 153, 152]), (Alphabet::Ucs2, [70, 67, 66]), (Alphabet::Octets, [140, 134, 133])]
    {
        for (capacity, concat) in capacities.into_iter().zip([None, make_concat(false), make_concat(true)]) {
            for letter in ["a", "é"] {
                let round_trip =
                    |count| UserData::text(&letter.repeat(count), alphabet, concat).map(|data| data.to_text());
                assert_eq!(round_trip(capacity), Ok(letter.repeat(capacity)));
                assert!((1..9).all(|excess| round_trip(capacity + excess) == Err(PduError::TooLong)));
            }
        }
    }
    assert_eq!(UserData::text("ж", Alphabet::Gsm7, None), Err(PduError::NotInAlphabet));
    assert_eq!(UserData::from_units(0, &[], &[0x80]), Err(PduError::NotInAlphabet));
    assert_eq!(UserData::from_units(0, &[5, 0, 3], b"a"), Err(PduError::BadHeader));
}

#[test]
fn a_pair_split_across_parts_decodes_only_after_joining() {
    for (dcs, first, second, full_text) in
        [(0, &b"a\x1B"[..], &b"\x65"[..], "a€"), (8, b"\0a\xD8\x3D", b"\xDE\x00", "a😀")]
    {
        let build_part = |sequence, units| UserData::from_units(dcs, &[5, 0, 3, 9, 2, sequence], units).unwrap();
        assert_eq!(build_part(1, first).to_text(), "a\u{FFFD}");
        let mut joiner = Joiner::default();
        assert_eq!(joiner.push(parse_number("1"), &build_part(2, second)), None);
        assert_eq!(joiner.push(parse_number("1"), &build_part(2, second)), None);
        assert_eq!(joiner.push(parse_number("2"), &build_part(1, first)), None);
        assert_eq!(joiner.push(parse_number("1"), &build_part(1, first)).unwrap(), full_text);
        assert!(joiner.incomplete().eq([(parse_number("2"), 9, 1, 2)]));
    }
}

#[test]
fn the_joiner_evicts_its_oldest_incomplete_messages() {
    let mut joiner = Joiner::default();
    for reference in 0..1000 {
        let part = UserData::octets(b"x", Some(Concat { reference, total: 2, sequence: 1, wide: true })).unwrap();
        assert_eq!(joiner.push(parse_number("1"), &part), None);
    }
    assert!(joiner.incomplete().map(|(_, reference, ..)| reference).eq(744..1000));
}

const TEXTS: &str = r"[a-z ]{0,480}|[a-z@é€{Δ\n]{0,400}|[€\[]{70,310}|[aж温😀]{0,220}|😀{30,140}|\PC{0,150}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_round_trips_through_splitting_and_joining(text in TEXTS, to in r"(\+[1-9])?[0-9]{1,19}", reference: u8) {
        let layout = Layout::of(&text);
        let to = parse_number(&to);
        let septets: Option<usize> = text.chars().map(gsm7::width).sum();
        prop_assert_eq!(layout.units, septets.unwrap_or(text.encode_utf16().count()));
        prop_assert_eq!(layout.parts, layout.split(&text).count());
        let mut joiner = Joiner::default();
        let mut joined = Vec::new();
        let mut remaining = text.as_str();
        for (part, sequence) in layout.split(&text).zip(1..) {
            let concat = Concat { reference: reference.into(), total: layout.parts as u8, sequence, wide: false };
            let concat = (layout.parts > 1).then_some(concat);
            remaining = &remaining[part.len()..];
            if let Some(next) = remaining.chars().next() {
                prop_assert_eq!(UserData::text(&format!("{part}{next}"), layout.alphabet, concat), Err(PduError::TooLong));
            }
            let submit = Submit::new(to, UserData::text(part, layout.alphabet, concat)?);
            let mut hex = Vec::new();
            prop_assert_eq!(Some(submit.write_hex(&mut hex)), tpdu_length(&hex));
            prop_assert_eq!(&Submit::from_hex(&hex)?, &submit);
            prop_assert_eq!(submit.data.to_text(), part);
            joined.extend(joiner.push(to, &submit.data));
        }
        prop_assert_eq!(joined, [text]);
    }

    #[test]
    fn ucs2_decoding_matches_the_standard_library(
        units in prop::collection::vec(prop_oneof![any::<u16>(), 0..0x900u16, 0xD7FE..0xE002u16], 0..=70),
    ) {
        let octets: Vec<u8> = units.iter().flat_map(|unit| unit.to_be_bytes()).collect();
        prop_assert_eq!(UserData::from_units(8, &[], &octets)?.to_text(), String::from_utf16_lossy(&units));
    }

    #[test]
    fn any_octets_round_trip_under_any_coding_scheme(
        octets in prop::collection::vec(any::<u8>(), 0..=133), dcs: u8, name in "[A-Za-z@é ]{1,11}", seconds: i64,
    ) {
        let data = UserData::octets(&octets, Some(Concat { reference: 300, total: 3, sequence: 2, wide: true }))?;
        prop_assert_eq!(get_units(&data), octets);
        let deliver = Deliver::new(Address::alphanumeric(&name)?, Timestamp::from_unix(seconds), data.with_dcs(dcs));
        prop_assert_eq!(deliver.from.to_string(), name);
        let mut hex = Vec::new();
        deliver.write_hex(&mut hex);
        prop_assert_eq!(Incoming::from_hex(&hex)?, Incoming::Deliver(deliver));
    }
}
