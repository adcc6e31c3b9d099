//! Rotated, truncated, interleaved and re-encoded sources, and those without AT traffic.

use std::io::Write;

use flate2::write::GzEncoder;
use proptest::prelude::*;

use super::*;
use crate::support::make_seeded_config;

fn compress_text(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn line_ends_colours_and_encodings_change_nothing() {
    for (format, format_exchange) in PROGRAM_FORMATS {
        let source = format_dialogue(&make_dialogue(false), format_exchange);
        let coloured: String = source.lines().map(|line| format!("\x1b[1;34m{line}\x1b[0m\r\n")).collect();
        let utf16 = format!("\u{feff}{coloured}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let after_truncation = [vec![0; 300_000], source.into_bytes()].concat();
        for bytes in [utf16, after_truncation] {
            assert_eq!(list_results(&import_source(bytes).0, "field.jsonl"), EXPECTED_RESULTS, "{format}");
        }
    }
}

#[test]
fn rotated_files_are_joined_in_the_order_of_their_dates() {
    let source = format_dialogue(&make_dialogue(false), format_smstools);
    let (older, newer) = source.split_at(source.find("2024-01-15 12:00:06").unwrap());
    let workspace = TempWorkspace::new();
    workspace.write_file("smsd.log", newer);
    workspace.write_file("smsd.log.1.gz", compress_text(older));
    workspace.run_json("import smsd.log smsd.log.1.gz --out field.jsonl");
    assert_eq!(list_results(&workspace, "field.jsonl"), EXPECTED_RESULTS);
}

#[test]
fn a_truncated_source_imports_up_to_the_damage_and_names_it() {
    let source = format_dialogue(&make_dialogue(false), format_smstools);
    let start = source.find("2024-01-15 12:00:03").unwrap();
    let (workspace, summary) = import_source(source[start..].trim_end_matches("00\n"));
    assert_eq!(
        list_results(&workspace, "field.jsonl"),
        ["1 cms:42", "1 ok", "2 timeout", "2 late", "2 ok", "3 no-prompt"]
    );
    let left_out = summary["left_out"].to_string();
    let last_line_number = source[start..].lines().count();
    for expected in [
        &format!("source.log:{last_line_number}: 1 line of truncated"),
        "1 result of a send command that is not in the source",
        "the result of the last submission",
    ] {
        assert!(left_out.contains(expected), "{left_out}");
    }
    workspace
        .run_command("report field.jsonl")
        .assert_contains("the import left out the result of the last submission");

    let compressed = compress_text(&source.repeat(200));
    let (_, summary) = import_source(&compressed[..compressed.len() - 100]);
    assert!(summary["left_out"].to_string().contains("the rest of the file, which cannot be read"), "{summary}");

    let (workspace, summary) = import_source("x".repeat(1 << 20) + "\n" + &source);
    assert_eq!(list_results(&workspace, "field.jsonl"), EXPECTED_RESULTS);
    assert_eq!(summary["left_out"][0], "source.log: 1 line over the limit of 64 KiB");
}

#[test]
fn interleaved_modems_are_imported_separately() {
    for ((format, format_exchange), [name, other_name]) in
        PROGRAM_FORMATS.into_iter().zip([["GSM1", "GSM2"], ["m1", "m2"], ["ttyUSB2", "ttyUSB5"], ["812", "907"]])
    {
        let source = format_dialogue(&make_dialogue(false), format_exchange);
        let other_source =
            source.replace(name, other_name).replace("ERROR: 42", "ERROR: 41").replace("|20 |344|322", "|20 |344|311");
        let foreign_line = "Jan 15 12:00:00 gw cron[5]: (root) CMD (echo OK)";
        let lines = source.lines().zip(other_source.lines());
        let interleaved: String =
            lines.map(|(line, other_line)| format!("{line}\n{foreign_line}\n{other_line}\n")).collect();
        let (workspace, summary) = import_source(interleaved);
        assert_eq!(list_results(&workspace, "field.jsonl"), EXPECTED_RESULTS, "{format}");
        assert!(
            summary["left_out"].to_string().contains(&format!("which `--modem {other_name}` imports")),
            "{summary}"
        );
        workspace.run_json(&format!("import source.log --modem {other_name} --out other.jsonl"));
        assert_eq!(list_results(&workspace, "other.jsonl")[1], "2 cms:41", "{format}");
        let output = workspace.run_command("import source.log --modem 5 --out none.jsonl").assert_exit_code(2);
        output.assert_contains(&format!("has no such modem, only {name}, {other_name}"));
    }
}

#[test]
fn a_source_without_traffic_is_refused_with_the_setting_that_logs_it() {
    let workspace = TempWorkspace::new();
    for (source, expected) in [
        ("2024-01-15 12:00:07,3, GSM1: The modem answer was not OK: AT+CMGS=20 +CMS ERROR: 42\n", "`loglevel = 7`"),
        ("Mon 2024/01/15 12:00:06 gammu-smsd[812]: Starting phone communication...\n", "`debuglevel = 255`"),
        ("2024-01-15 12:00:01 [812] [6] INFO: AT2[modem]: AT SMSC successfully opened.\n", "`log-level = 0`"),
        ("Jan 15 12:00:00 gw ModemManager[612]: <info>  [modem0] state changed\n", "`--log-level=DEBUG`"),
        ("Meet at the station.\nATTENTION\nOK\n", "`logformat = textalldate`"),
        ("", "contains no AT traffic"),
        ("{\"event\":\"start\"}\n", "is already a gsmrig log"),
    ] {
        workspace.write_file("source.log", source);
        let output = workspace.run_command("import source.log --out field.jsonl").assert_exit_code(2);
        output.assert_contains("source.log: ").assert_contains(expected);
    }
    workspace.run_command("import missing.log --out field.jsonl").assert_exit_code(2).assert_contains("missing.log");
    workspace
        .run_command("import source.log --out source.log")
        .assert_exit_code(2)
        .assert_contains("never overwritten");
    assert_eq!(workspace.get_directory().read_dir().unwrap().count(), 1);
}

proptest! {
    #![proptest_config(make_seeded_config(24))]

    #[test]
    fn any_damage_gives_a_valid_log(
        format_index in 0..=PROGRAM_FORMATS.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..40usize, any::<Option<u8>>()), 1..30),
    ) {
        let format_exchange = PROGRAM_FORMATS.get(format_index).map_or(Exchange::to_raw as Formatter, |format| format.1);
        let mut source = format_dialogue(&make_dialogue(false), format_exchange).repeat(3).into_bytes();
        for (index, length, replacement) in edits {
            let start = index.index(source.len());
            source.splice(start..(start + length).min(source.len()), replacement);
        }
        let (workspace, summary) = import_source(source);
        let report = workspace.run_json("report field.jsonl");
        for key in ["verdict", "digest", "messages", "sent", "submissions"] {
            prop_assert_eq!(&report[key], &summary[key], "{}", key);
        }
    }
}
