//! The run budget, the daily budget and `min_gap`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use crate::modem::{Script, TransportKind, accept_submission, refuse_submission};
use crate::routes::get_counts;
use crate::support::{CommandOutput, TempWorkspace};

const BUDGET_FILE: &str = "state/gsmrig/spent.jsonl";
const HOUR_MS: i64 = 3_600_000;

/// Returns a budget file with one charge at each offset from the current time.
pub fn make_budget_file(offsets_hours: &[i64]) -> String {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let charges = offsets_hours.iter().map(|hours| format!("{{\"at_ms\":{}}}\n", now_ms + hours * HOUR_MS));
    format!("{{\"format\":1}}\n{}", charges.collect::<String>())
}

#[test]
fn run_budget_counts_retries_and_stops_all_real_profiles() {
    for profile in ["bench", "overlay"] {
        let modem = Script::new()
            .on_submission(
                |modem| if modem.submissions.len() % 2 == 0 { refuse_submission(42) } else { accept_submission() },
            )
            .start(TransportKind::Pty);
        let summary =
            TempWorkspace::with_rig(&modem, "").run_on_bench(&format!("--profile {profile} --messages 30 --seed 1"), 3);
        assert!(summary["error"].as_str().unwrap().contains("budget of 10") && summary["skipped"].as_u64() > Some(0));
        assert_eq!((modem.get_state().submissions.len(), &summary["real"]["messages"]), (10, &summary["messages"]));
    }
}

#[test]
fn mixed_run_simulates_remaining_messages_but_not_a_started_real_one() {
    let modem =
        Script::new().with_submission_actions([accept_submission(), refuse_submission(42)]).start(TransportKind::Pty);
    let summary =
        TempWorkspace::with_rig(&modem, "").run_on_bench("--profile quiet-alternate.toml --messages 9 --budget 2", 0);
    assert_eq!(get_counts(&summary, ["sent", "unreachable", "real_submissions"]), [8, 1, 2]);
    assert!(summary["notes"].to_string().contains("were simulated"));
    assert_eq!(modem.get_state().submissions.len(), 2);
}

#[test]
fn message_starts_only_if_the_budget_covers_its_parts() {
    let modem = Script::new().start(TransportKind::Pty);
    let summary = TempWorkspace::with_rig(&modem, "").run_on_bench("--alphabet ascii --length 400 --budget 5", 3);
    assert_eq!((get_counts(&summary, ["sent", "skipped"]), modem.get_state().submissions.len()), ([1, 2], 3));
}

#[test]
fn concurrent_runs_share_the_daily_budget() {
    let modems = [TransportKind::Pty, TransportKind::Tcp, TransportKind::Pty].map(|kind| Script::new().start(kind));
    let workspace = TempWorkspace::with_rig(&modems[0], "per_day = 17");
    let start_run = |port: &str| {
        workspace
            .make_gsmrig_command(&format!("run --rig rig.toml --port {port} --messages 10"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let codes =
        modems.each_ref().map(|modem| start_run(&modem.port)).map(|mut run| run.wait().unwrap().code().unwrap());
    assert_eq!(modems.iter().map(|modem| modem.get_state().submissions.len()).sum::<usize>(), 17);
    assert!(codes.contains(&3) && codes.iter().all(|code| [0, 3].contains(code)), "{codes:?}");
    assert_eq!(get_counts(&workspace.run_json("guard --rig rig.toml"), ["spent", "left"]), [17, 0]);
}

#[test]
fn daily_budget_covers_24_hours_and_counts_future_charges() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    workspace.write_file(BUDGET_FILE, make_budget_file(&[[-25; 30].as_slice(), &[-23; 24], &[900; 25]].concat()));
    workspace.run_command("guard").assert_exit_code(0).assert_contains("1 of 50 left");
    workspace
        .run_command(&format!("run {}", modem.format_flags()))
        .assert_exit_code(3)
        .assert_contains("the day's budget of 50");
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn damaged_budget_file_stops_sending_and_a_partial_line_counts() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "per_day = 3");
    for damaged in
        [String::new(), "\0\0\0".to_owned(), "{\"format\":2}\n".to_owned(), make_budget_file(&[-1]) + "junk\n"]
    {
        workspace.write_file(BUDGET_FILE, &damaged);
        workspace.run_command("run --rig rig.toml").assert_exit_code(3).assert_contains("spent.jsonl");
        assert_eq!((workspace.read_file(BUDGET_FILE), modem.get_state().submissions.len()), (damaged, 0));
    }
    workspace.write_file(BUDGET_FILE, make_budget_file(&[-1]) + "{\"at_ms\":17");
    workspace.run_on_bench("", 3);
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn min_gap_applies_within_a_run_and_across_runs() {
    let modem = Script::new().start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "min_gap = \"300ms\"");
    let started = std::time::Instant::now();
    workspace.run_on_bench("--messages 2", 0);
    workspace.run_on_bench("--profile quiet-alternate.toml --messages 4", 0);
    let parts = modem.get_state().submissions;
    assert_eq!(parts.len(), 4);
    assert!(parts.iter().zip(0..).all(|(part, gaps)| part.at - started >= gaps * Duration::from_millis(299)));
}

#[test]
fn log_and_budget_file_are_written_before_ctrl_z() {
    let directory = Arc::new(OnceLock::<std::path::PathBuf>::new());
    let modem_directory = directory.clone();
    let script = Script::new().on_submission(move |modem| {
        let count_matches = |file: &str, substring: &str| {
            fs::read_to_string(modem_directory.get().unwrap().join(file)).unwrap().matches(substring).count()
        };
        assert_eq!(
            [count_matches("a.jsonl", "\"billed\""), count_matches(BUDGET_FILE, "at_ms")],
            [modem.submissions.len(); 2]
        );
        accept_submission()
    });
    let modem = script.start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    directory.set(workspace.get_directory().to_owned()).unwrap();
    assert_eq!(workspace.run_on_bench("--log a.jsonl", 0)["sent"], 3);
    assert_eq!(fs::metadata(workspace.get_path("a.jsonl")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn sending_stops_when_the_log_cannot_be_written() {
    for profile in ["bench", "quiet-alternate.toml"] {
        let modem = Script::new().start(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "");
        workspace.run_command("run --rig rig.toml --log rig.toml/a.jsonl").assert_exit_code(2);
        assert!(modem.get_state().commands.is_empty());

        let arguments =
            format!("run --rig rig.toml --profile {profile} --log a.jsonl --length 9 --messages 45 --budget 45");
        let mut size_limited = workspace.wrap_command(&["sh", "-c", "ulimit -f 24; exec \"$@\"", "sh"], &arguments);
        CommandOutput::from(size_limited.output().unwrap())
            .assert_exit_code(3)
            .assert_contains("log cannot be written");
        let submission_count = modem.get_state().submissions.len();
        assert!(
            (1..=workspace.read_file("a.jsonl").matches("\"billed\"").count()).contains(&submission_count),
            "{submission_count}"
        );
        assert_eq!(modem.get_state().settings, Script::new().into_parts().1.settings);
    }
}

#[test]
fn future_charges_expire_within_a_day_and_do_not_postpone_later_ones() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "per_day = 3");
    workspace.write_file(BUDGET_FILE, make_budget_file(&[200 * 24; 2]));
    workspace.run_on_bench("--messages 1", 0);
    let output = workspace.run_command("guard --rig rig.toml").assert_exit_code(0).assert_contains("0 of 3 left");
    assert!(["counting in 1day", "counting in 23h"].iter().any(|text| output.stdout.contains(text)), "{output:?}");
}

#[test]
fn expired_charges_are_compacted_and_active_ones_are_kept() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.write_file(BUDGET_FILE, make_budget_file(&[[-1; 2].as_slice(), &[-30; 1200], &[-1; 2]].concat()));
    workspace.run_on_bench("--messages 1", 0);
    assert_eq!(workspace.run_json("guard")["spent"], 5);
    assert_eq!(workspace.read_file(BUDGET_FILE).matches("at_ms").count(), 505);
}

#[test]
#[ignore = "needs faketime"]
fn wrong_clock_neither_frees_the_budget_nor_blocks_it_for_more_than_a_day() {
    for wrong_offset in ["+200d", "-200d", "-2d"] {
        let modem = Script::new().start(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "per_day = 4");
        let run_at_offset = |offset: &str, arguments: &str| {
            let mut command =
                workspace.wrap_command(&["faketime", "-f", offset], &format!("{arguments} --rig rig.toml"));
            CommandOutput::from(command.output().unwrap())
        };
        workspace.run_on_bench("--messages 2", 0);
        run_at_offset(wrong_offset, "run --messages 1").assert_exit_code(0);
        workspace.run_on_bench("--messages 2", 3);
        assert_eq!(modem.get_state().submissions.len(), 4, "{wrong_offset}");
        run_at_offset("+23h", "guard").assert_contains("0 of 4 left");
        run_at_offset("+25h", "guard").assert_contains("4 of 4 left");
    }
}
