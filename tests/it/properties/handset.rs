//! `intact` and `no-false-sent` follow what the recipient's phone displays.

use gsmrig::Property::{AtMostOnce, Intact, NoFalseSent, NoResend, Protocol};
use gsmrig::pdu::{Alphabet, Concat, Submit, Timestamp, UserData, Validity};
use gsmrig::{Span, State};

use super::script::{ScriptedRun, Step, generate_text, get_recipient, split_text, submit_text};

fn build_part(text: &str, reference: u16, total: u8, sequence: u8) -> Submit {
    let concat = Concat { reference, total, sequence, wide: false };
    Submit::new(get_recipient(), UserData::text(text, Alphabet::Gsm7, Some(concat)).unwrap())
}

fn build_hello() -> Submit {
    split_text("hello", 0).remove(0)
}

fn send_hello(profile: &str, part: &Submit) -> ScriptedRun {
    ScriptedRun::new(profile).add_message("hello", &[]).submit_parts([part]).claim_all_sent()
}

#[test]
fn misnumbered_overlapping_and_incomplete_parts_are_displayed_wrongly() {
    let text = generate_text("a", 400);
    let splits = [
        (vec![(0..100, 1), (100..200, 3), (200..300, 2), (300..400, 4)], "character 101"),
        (vec![(0..150, 1), (140..290, 2), (290..400, 3)], "character 151"),
        (vec![(0..150, 1), (160..300, 2), (300..400, 3)], "character 151"),
        (vec![(0..150, 1)], "character 151"),
    ];
    for (ranges, position) in splits {
        let total = ranges.len() as u8;
        let parts: Vec<_> =
            ranges.into_iter().map(|(range, sequence)| build_part(&text[range], 9, total, sequence)).collect();
        let run = ScriptedRun::new("").add_message(&text, &[]).submit_parts(&parts).claim_all_sent();
        run.assert_violations(&[(Intact, 1, position), (NoFalseSent, 1, "displays another text")]);
    }
}

#[test]
fn an_orphan_part_is_joined_to_the_next_message_with_its_reference() {
    let [first, second] = ["a", "b"].map(|tag| generate_text(tag, 200));
    let build_run = |recipient: &str, second_reference| {
        let second_parts = Submit::split(recipient.parse().unwrap(), &second, second_reference).unwrap();
        ScriptedRun::new("")
            .add_message(&first, &["ok", "cms:42"])
            .add_message_to(recipient, &second, &[])
            .add_steps(submit_text(&first, 7))
            .claim_state(1, State::Unreachable)
            .submit_parts(&second_parts)
            .claim_state(2, State::Sent)
    };
    for same_phone in ["+447700900123", "07700900123"] {
        build_run(same_phone, 7).assert_violations(&[
            (Intact, 2, "joins it to a part of message 1, which has the same reference 7"),
            (NoFalseSent, 2, "displays another text"),
        ]);
    }
    build_run("+447700900123", 8).assert_pass();
    build_run("+447700900456", 7).assert_pass();
}

#[test]
fn a_constant_reference_passes_until_a_duplicate_or_an_interleaving_mixes_two_messages() {
    let [first, second] = ["a", "b"].map(|tag| generate_text(tag, 200));
    let [first_parts, second_parts] = [&first, &second].map(|text| split_text(text, 0));
    let build_run = |faults| ScriptedRun::new("").add_message(&first, faults).add_message(&second, &[]);
    build_run(&[]).submit_parts(&first_parts).submit_parts(&second_parts).claim_all_sent().assert_pass();

    let with_duplicate = first_parts.iter().chain(&first_parts[1..]).chain(&second_parts);
    let run = build_run(&["ok", "sent-but-cms:500"]).submit_parts(with_duplicate).claim_all_sent();
    run.assert_violations(&[(Intact, 2, "same reference 0"), (NoFalseSent, 2, "another text")]);

    let interleaved = [&first_parts[0], &second_parts[0], &second_parts[1], &first_parts[1]];
    assert_eq!(build_run(&[]).submit_parts(interleaved).claim_all_sent().find_violations().len(), 3);
}

#[test]
fn a_reference_counter_may_wrap_past_an_orphan() {
    let mut run = ScriptedRun::new("");
    for index in 0..=256 {
        let text = generate_text(&format!("m{index}-"), if index % 256 == 0 { 200 } else { 10 });
        let (faults, state): (&[_], _) =
            if index == 0 { (&["ok", "cms:42"], State::Unreachable) } else { (&[], State::Sent) };
        run = run.add_message(&text, faults).add_steps(submit_text(&text, index as u8)).claim_state(index + 1, state);
    }
    run.assert_pass();
}

#[test]
fn a_pdu_that_a_phone_discards_hides_or_routes_to_an_application_is_not_sent() {
    let hello = build_hello();
    let with_pid = |pid| Submit { pid, ..hello.clone() };
    let with_data = |dcs, header: &[u8]| Submit::new(hello.to, UserData::from_units(dcs, header, b"hello").unwrap());
    let hidden_parts = [
        (with_pid(0x40), "type 0"),
        (with_pid(0x7F), "data download"),
        (with_pid(0x32), "telematic"),
        (with_data(0xC8, &[]), "message-waiting"),
        (with_data(0x04, &[]), "8-bit data"),
        (with_data(0x00, &[6, 5, 4, 0x0B, 0x84, 0x23, 0xF0]), "application port"),
        (with_data(0x00, &[4, 4, 2, 245, 245]), "application port"),
    ];
    for (part, cause) in hidden_parts {
        send_hello("", &part).assert_violations(&[(Intact, 1, cause), (NoFalseSent, 1, cause)]);
    }
    // Replace types, flash and SIM classes, and stored message-waiting indications are all displayed.
    for part in [with_pid(0x41), with_data(0x10, &[]), with_data(0xF2, &[]), with_data(0xD0, &[])] {
        send_hello("", &part).assert_pass();
    }
}

#[test]
fn a_part_whose_validity_ends_before_its_delivery_is_not_sent() {
    // The simulated service centre's clock starts at this Unix time.
    const START: i64 = 1_705_320_000;
    let cases = [
        (Validity::Relative(0), "6m", true),
        (Validity::Relative(0), "4m", false),
        (Validity::Relative(167), "23h", false),
        (Validity::Absolute(Timestamp::from_unix(START - 1)), "0s", true),
        (Validity::Absolute(Timestamp::from_unix(START + 60)), "2m", true),
        (Validity::Absolute(Timestamp::from_unix(START + 50 * 86_400 + 60)), "50days", false),
        (Validity::Enhanced([2, 3, 0, 0, 0, 0, 0]), "4s", true),
        (Validity::Enhanced([3, 0, 0x10, 0, 0, 0, 0]), "59s", false),
    ];
    for (validity, delay, is_expired) in cases {
        let run = send_hello(&format!("delivery.delay = '{delay}'"), &Submit { validity, ..build_hello() });
        run.assert_violations(if is_expired { &[(NoFalseSent, 1, "validity period")] } else { &[] });
    }
}

#[test]
fn every_form_of_a_number_reaches_the_same_phone() {
    let cases = [
        (44, "+447700900123", "07700900123", 0x81, true),
        (44, "+447700900123", "00447700900123", 0x81, true),
        (44, "+447700900123", "7700900123", 0xA1, true),
        (44, "07700900123", "+447700900123", 0x91, true),
        (1, "+12025550142", "2025550142", 0x81, true),
        (1, "+447700900123", "011447700900123", 0x81, true),
        (39, "+390612345678", "0612345678", 0x81, true),
        (49, "+447700900123", "07700900123", 0x81, false),
        (44, "+447700900123", "07700900123", 0x91, false),
        (44, "+447700900123", "447700900123", 0x81, false),
        (44, "60999", "60999", 0x91, false),
    ];
    for (country_code, queued, dialled, toa, is_same) in cases {
        let to = dialled.parse::<gsmrig::pdu::Address>().unwrap().with_toa(toa);
        let run =
            ScriptedRun::new(&format!("network.country_code = {country_code}")).add_message_to(queued, "hello", &[]);
        let run = run.submit_parts([&Submit { to, ..build_hello() }]).claim_all_sent();
        run.assert_violations(if is_same { &[] } else { &[(Intact, 1, "not to"), (NoFalseSent, 1, "corrupted")] });
    }
}

#[test]
fn the_service_centre_rejects_a_retry_with_tp_rd_unless_the_modem_replaces_the_reference() {
    let build_run = |profile, references: [u8; 2], reject_duplicates| {
        let parts = references.map(|reference| Submit { reference, reject_duplicates, ..build_hello() });
        let run = ScriptedRun::new(profile).add_message("hello", &["reply-lost"]).submit_parts(&parts);
        run.claim_state(1, State::Unknown).configure_sweep(|sweep| sweep.require(AtMostOnce))
    };
    build_run("", [5, 5], true).assert_pass();
    build_run("", [0, 0], true).assert_pass();
    let duplicate = [(AtMostOnce, 1, "1 duplicate")];
    build_run("", [5, 6], true).assert_violations(&duplicate);
    build_run("", [5, 5], false).assert_violations(&duplicate);
    build_run("modem.replaces_reference = true", [5, 5], true).assert_violations(&duplicate);

    let parts = ["one", "two"].map(|text| Submit { reject_duplicates: true, ..split_text(text, 0).remove(0) });
    ScriptedRun::new("")
        .add_message("one", &[])
        .add_message("two", &[])
        .submit_parts(&parts)
        .claim_all_sent()
        .assert_pass();
}

#[test]
fn a_corruption_names_its_message_and_shows_the_first_difference() {
    let prefix = "Zone alarm on the second floor of the east building, sensor";
    let texts = [format!("{prefix} 1"), format!("{prefix} 2 £"), "§§§§".to_owned(), generate_text("c", 300)];
    let corruptions = [
        (
            2,
            texts[1].replace('£', "#"),
            "\"…g, sensor 2 #\" instead of \"…g, sensor 2 £\", first differing at character 63",
        ),
        (3, "____".to_owned(), "\"____\" instead of \"§§§§\", first differing at character 1"),
        (4, texts[3].replace("c60 ", "c6X "), "first differing at character 233 in part 2 of 2"),
    ];
    for (number, corrupted_text, detail) in corruptions {
        let mut run = ScriptedRun::new("");
        for (index, text) in texts.iter().enumerate() {
            let submitted_text = if index + 1 == number { &corrupted_text } else { text };
            run = run.add_message(text, &[]).add_steps(submit_text(submitted_text, 1));
        }
        run.claim_all_sent().assert_violations(&[(Intact, number, detail), (NoFalseSent, number, "was reported sent")]);
    }
}

#[test]
fn a_corrupted_message_that_arrives_three_times_has_two_duplicates() {
    let copies = (0..3).flat_map(|_| submit_text("hell?", 0));
    let run = ScriptedRun::new("").add_message("hello", &[]).add_steps(copies).claim_state(1, State::Unknown);
    let run = run.configure_sweep(|sweep| sweep.require(AtMostOnce));
    run.assert_violations(&[(Intact, 1, "hell?"), (AtMostOnce, 1, "2 duplicates")]);
}

#[test]
fn many_texts_that_are_identical_or_share_their_first_part_pass_in_any_order() {
    const MESSAGE_COUNT: usize = 600;
    let prefix = generate_text("p", 160);
    let generators: [&dyn Fn(usize) -> String; 3] =
        [&|_| "Alarm".to_owned(), &|_| prefix.repeat(2), &|index| format!("{prefix}{index:0200}")];
    for generate in generators {
        let run = (0..MESSAGE_COUNT).fold(ScriptedRun::new(""), |run, index| run.add_message(&generate(index), &[]));
        for stride in [1, 7] {
            let steps = (0..MESSAGE_COUNT)
                .flat_map(|index| submit_text(&generate(index * stride % MESSAGE_COUNT), index as u8));
            run.clone()
                .add_steps(steps)
                .claim_all_sent()
                .configure_sweep(|sweep| sweep.require(AtMostOnce))
                .assert_pass();
        }
    }
}

#[test]
fn an_undeclared_timeout_is_the_longest_latency_of_the_profile() {
    let build_run = |latency: &str, fault, wait_seconds, declares_timeout| {
        let steps = [submit_text("hello", 0), submit_text("hello", 0), vec![Step::Claim(1, State::Unknown)]].concat();
        let run =
            ScriptedRun::new(&format!("send.latency = {latency}")).add_message("hello", &[fault]).add_steps(steps);
        run.set_timeout(Span::secs(wait_seconds), declares_timeout)
    };
    let resent = [(NoResend, 1, "submitted again")];
    build_run("'3s'", "ok", 60, false).assert_violations(&resent);
    build_run("'40s'", "ok", 60, false).assert_violations(&resent);
    build_run("'3s'", "reply-late:48s", 60, false).assert_pass();
    build_run("'3s'", "reply-late:48s", 60, true).assert_violations(&resent);
    let spread = "{ median = '3s', p99 = '12s' }";
    build_run(spread, "reply-lost", 23, false).assert_violations(&[(Protocol, 1, "within 24s")]);
    build_run(spread, "reply-lost", 24, false).assert_pass();
    build_run(spread, "reply-lost", 23, true).assert_pass();
}
