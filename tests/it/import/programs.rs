//! Each real program runs against a modem with scripted faults, and the import of its log equals the modem's record.

use std::fs;

use super::*;

/// These programs violate properties under the faults, and a violation would run them a second time.
const RULES: &str =
    "--allow settled,no-resend,no-false-sent,no-false-delivered,no-false-failure,protocol,progress,intact";

/// Returns the recipient and the result of each submission, as the import or the modem has recorded it in `log`.
fn list_submissions(workspace: &TempWorkspace, log: &str) -> Vec<String> {
    let lines = workspace.read_log_lines(log);
    let get_recipient =
        |event: &Value| &lines[0]["scenario"]["message"][event["message"].as_u64().unwrap() as usize - 1]["to"];
    let describe_submission = |event: &Value| {
        let result = match (event["event"].as_str()?, event["outcome"].as_str()) {
            ("result", _) => event["cause"].as_str().unwrap_or("ok"),
            ("submission", Some("urc")) => "ok",
            ("submission", Some("reply-lost" | "silence")) => "timeout",
            ("submission", Some("ok-without-reference")) => "bare-ok",
            ("submission", outcome) => outcome?,
            _ => return None,
        };
        Some(format!("{} {result}", get_recipient(event)))
    };
    lines.iter().filter_map(describe_submission).collect()
}

/// Runs the built-in `target` on `case`, with `replacements` that make it log its AT traffic under `LOGS`. The modem's
/// record is then `modem.jsonl`, and the import of those logs is `field.jsonl`.
fn import_program_logs(target: &str, replacements: &[(&str, &str)], case: &str) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let log_directory = workspace.get_path("logs");
    fs::create_dir(&log_directory).unwrap();
    let mut target_text =
        fs::read_to_string(format!("{}/rig/targets/{target}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for (old, new) in replacements {
        assert!(target_text.contains(old), "{old}");
        target_text = target_text.replace(old, &new.replace("LOGS", log_directory.to_str().unwrap()));
    }
    workspace.write_file("target.toml", target_text);
    workspace.write_file("case.toml", case);
    workspace.run_json(&format!(
        "run --target ./target.toml --scenario case.toml --profile clean --seed 1 --log modem.jsonl {RULES}"
    ));

    let mut log_names: Vec<_> = log_directory
        .read_dir()
        .unwrap()
        .map(|entry| format!("logs/{}", entry.unwrap().file_name().display()))
        .collect();
    log_names.sort();
    workspace.run_json(&format!("import {} --out field.jsonl", log_names.join(" ")));
    workspace
}

/// Sends one message for each of `faults`, imports the logs, and replays them against the program.
fn assert_import_equals_record(target: &str, replacements: &[(&str, &str)], faults: &[&str]) {
    let format_message = |(index, faults): (usize, &&str)| {
        let text = if faults.contains(',') { "long text ".repeat(20) + "end" } else { format!("message {index}") };
        format!("[[message]]\nto = '+44770090012{index}'\ntext = '{text}'\nfaults = [{faults}]\n")
    };
    let case: String = faults.iter().enumerate().map(format_message).collect();
    let workspace = import_program_logs(target, replacements, &case);
    let expected = list_submissions(&workspace, "modem.jsonl");
    assert!(expected.len() > faults.len(), "{expected:?}");
    assert_eq!(list_submissions(&workspace, "field.jsonl"), expected);

    let replayed = workspace.run_json(&format!("replay field.jsonl --target {target} {RULES}"));
    let original = workspace.run_json("report modem.jsonl");
    assert_eq!(replayed["submissions"], original["submissions"]);
    assert_eq!(replayed["outcomes"]["cms:42"], 1);
}

const KANNEL_LOGGING: (&str, &str) =
    ("group = core\n", "group = core\nlog-file = \"LOGS/bearerbox.log\"\nlog-level = 0\n");
const FAULTS: &[&str] = &["", "'cms:42'", "'urc', 'cms:38'", "'reply-lost'", "'error'", ""];

#[test]
#[ignore = "needs gammu"]
fn the_logs_of_gammu_give_the_outcomes() {
    // The command overwrites its log each time, and never gives up after a lost reply.
    let replacement = (r#""gammu", "-c""#, r#""gammu", "-d", "textalldate", "-f", "LOGS/{id:padded}.log", "-c""#);
    assert_import_equals_record("gammu", &[replacement], &["", "'cms:42'", "'urc', 'cms:38'", "'error'", ""]);
}

#[test]
#[ignore = "needs gammu-smsd"]
fn the_log_of_gammu_smsd_gives_the_outcomes() {
    let replacement = ("logfile = {dir}/log", "logfile = LOGS/smsd.log\ndebuglevel = 255");
    assert_import_equals_record("gammu-smsd", &[replacement], &[FAULTS, &["'reboot'"]].concat());
}

#[test]
#[ignore = "needs smstools"]
fn the_log_of_smstools_gives_the_outcomes() {
    let faults = [FAULTS, &["'reboot'", "'ok-without-reference'"]].concat();
    for settings in ["loglevel = 7", "loglevel = 7\nlog_single_lines = no\nlogtime_ms = yes"] {
        assert_import_equals_record("smstools", &[("{dir}/log", "LOGS/smsd.log"), ("loglevel = 5", settings)], &faults);
    }
}

#[test]
#[ignore = "needs kannel"]
fn the_log_of_kannel_gives_the_outcomes() {
    assert_import_equals_record("kannel", &[KANNEL_LOGGING], FAULTS);
}

#[test]
#[ignore = "needs modemmanager and dbus"]
fn the_log_of_modemmanager_gives_the_outcomes() {
    let replacements = [("{dir}/log", "LOGS/mm.log"), ("--log-level=INFO", r#"--log-level=DEBUG", "--log-timestamps"#)];
    assert_import_equals_record("modemmanager", &replacements, FAULTS);
}

#[test]
#[ignore = "needs kannel"]
fn the_false_success_of_kannel_is_reproduced_from_its_own_log() {
    let case = "[[message]]\nto = '+447700900123'\ntext = 'first'\nfaults = ['reply-late:48s']\n\
        [[message]]\nto = '+447700900124'\ntext = 'second'\nat = '5s'\n";
    let workspace = import_program_logs("kannel", &[KANNEL_LOGGING], case);
    // Kannel takes the first message's prompt and result for the second one's, which the modem never reads.
    assert_eq!(list_results(&workspace, "field.jsonl"), ["1 timeout", "1 late", "2 no-prompt", "1 ok"]);
    workspace.run_command("replay field.jsonl --target kannel").assert_exit_code(1).assert_contains("no-false-sent");
}
