//! `gsmrig sweep`: finding and reproducing failures, saved cases, sharding and interruption.

use std::io::{BufRead, BufReader, ErrorKind};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use gsmrig::Case;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CommandOutput, TempWorkspace, send_signal};

const HOSTILE_SWEEP: &str = "sweep --profile hostile --seed 5 --seeds 61 --messages 6";
const MESSAGE: &str = "[[message]]\nto = '+447700900123'\ntext = 'hi'\n";

/// Returns the JSON summary for any verdict, without the path of its log.
fn get_summary(workspace: &TempWorkspace, arguments: &str) -> Value {
    let mut summary = workspace.run_command(&format!("--json {arguments}")).parse_json();
    summary.as_object_mut().unwrap().remove("log");
    summary
}

/// Runs a sweep that fails, and then the command that it prints for its first violation.
#[track_caller]
fn assert_reproduces(workspace: &TempWorkspace, sweep: &str) {
    let output = workspace.run_command(&format!("--json {sweep} --require at-most-once")).assert_exit_code(1);
    let rerun = workspace
        .run_command(&format!("--json {}", output.get_printed_command("run again")))
        .assert_exit_code(1)
        .parse_json();
    for key in ["property", "seed", "message", "detail", "story"] {
        assert_eq!(output.parse_json()["violations"][0][key], rerun["violations"][0][key], "{key} after {sweep}");
    }
}

#[test]
fn a_duplicate_is_found_shrunk_printed_and_saved() {
    let workspace = TempWorkspace::new();
    let sweep = "sweep --profile hostile --seed 3 --seeds 100 --require at-most-once";
    let output = workspace.run_command(&format!("{sweep} --out case.toml")).assert_exit_code(1);
    let case = Case::load(workspace.get_path("case.toml")).unwrap();
    assert_eq!((case.messages().len(), case.fault_count()), (1, 1));
    assert_eq!(output.get_printed_command("run it"), "run --scenario case.toml");
    let rerun = workspace.run_command(output.get_printed_command("run it")).assert_exit_code(1);
    let trace = rerun.stdout.split_once("at-most-once failed").unwrap().1.split("\n\n").next().unwrap();
    output.assert_contains(&case.to_string()).assert_contains(trace);

    workspace.run_command(&format!("{sweep} --out case.toml")).assert_exit_code(2).assert_contains("never overwritten");
    assert_eq!(workspace.run_json(&format!("{sweep} --retry-on temporary,permanent"))["duplicates"], 0);
}

#[test]
fn the_printed_command_reproduces_the_failure() {
    let workspace = TempWorkspace::new();
    workspace.write_file("it's a profile.toml", "extends = 'blend'\nsend.outcomes = { ok = 0.5, reply-lost = 0.5 }");
    workspace.write_file("plain/a b.toml", MESSAGE.repeat(20));
    workspace
        .write_file("own/a.toml", format!("profile = 'blend'\nsender.backoff = '3s'\n{MESSAGE}faults = ['garbled']"));
    for flags in [
        "--profile hostile --messages 9 --alphabet ucs2 --length 60..150 --backoff 2s --timeout 40s --max-attempts 5",
        "--profile hostile --loopback --delivery-reports --delivery-wait 5s --retry-on unknown",
        "--profile hostile --number-format mixed --bench-driver",
        "--profile hostile --scenario 'plain/a b.toml'",
        "--profile \"it's a profile.toml\" --sim-only",
        "--profile \"it's a profile.toml\" --sim-only --cases plain",
        "--profile hostile --sim-only --cases own",
    ] {
        assert_reproduces(&workspace, &format!("sweep --seed commit-abc --seeds 20 {flags}"));
    }
}

#[test]
fn the_summary_does_not_depend_on_the_job_count() {
    let workspace = TempWorkspace::new();
    for flags in ["", "--require at-most-once", "--require at-most-once --fail-fast"] {
        let [one, two, seven] =
            [1, 2, 7].map(|jobs| get_summary(&workspace, &format!("{HOSTILE_SWEEP} {flags} --jobs {jobs}")));
        assert_eq!([&two, &seven], [&one, &one], "{flags}");
        let counts = ["scenarios", "failed_scenarios"].map(|key| one[key].as_u64().unwrap());
        match flags {
            "" => assert_eq!(counts, [61, 0]),
            "--require at-most-once" => assert!(counts[0] == 61 && counts[1] > 1),
            _ => assert!(counts[0] < 61 && counts[1] == 1),
        }
    }
}

#[test]
fn the_twenty_earliest_violations_are_kept() {
    let workspace = TempWorkspace::new();
    let sweep = "sweep --profile hostile --seed 5 --require at-most-once --seeds";
    let [few, many] = [30, 60].map(|seeds| get_summary(&workspace, &format!("{sweep} {seeds}"))["violations"].take());
    assert_eq!((few.as_array().unwrap().len(), &few), (20, &many));
}

#[test]
fn a_sweep_of_one_seed_is_the_run_of_that_seed() {
    let workspace = TempWorkspace::new();
    let [run, sweep] =
        ["run", "sweep --seeds 1"].map(|command| workspace.run_json(&format!("{command} --profile hostile --seed 9")));
    for key in ["sent", "unreachable", "unknown", "attempts", "submissions", "duplicates", "causes", "digest"] {
        assert_eq!(run[key], sweep[key], "{key}");
    }
}

#[test]
fn saved_cases_run_first_and_are_named() {
    let workspace = TempWorkspace::new();
    workspace.write_file("cases/1.TOML", MESSAGE);
    workspace.write_file("cases/2.toml", format!("{MESSAGE}faults = ['reply-lost']"));
    workspace.write_file("cases/3.csv", "to,text\n+447700900123,hello\n");
    workspace.write_file("cases/README.md", "not a case");
    let sweep = "sweep --profile clean --cases cases --seeds 4";
    let passed = workspace.run_json(sweep);
    assert_eq!([&passed["cases"], &passed["scenarios"]], [3, 4]);
    assert_eq!(passed["notes"], json!(["cases/2.toml gave a duplicate, which fails only with --require at-most-once"]));
    let failed = get_summary(&workspace, &format!("{sweep} --require at-most-once --fail-fast"));
    assert_eq!(json!([failed["violations"][0]["case_file"], failed["scenarios"]]), json!(["cases/2.toml", 0]));
    assert_eq!(failed["properties"]["at-most-once"], "fail");

    workspace.write_file("cases/4.toml", format!("profile = 'bench'\n{MESSAGE}"));
    workspace.run_command(sweep).assert_exit_code(2).assert_contains("cases/4.toml: its profile needs a real modem");
    workspace.write_file("cases/4.toml", format!("{MESSAGE}faults = ['reply-lsot']"));
    workspace.run_command(sweep).assert_exit_code(2).assert_contains("cases/4.toml").assert_contains("reply-lost");
}

#[test]
fn a_saved_case_fails_by_its_own_rules_in_every_command() {
    let workspace = TempWorkspace::new();
    workspace
        .run_command("sweep --profile hostile --seed 1 --seeds 20 --require at-most-once --out cases/a.toml")
        .assert_exit_code(1);
    workspace.write_file("cases/b.toml", format!("{MESSAGE}faults = ['reply-lost']"));
    for command in
        ["run --scenario cases/a.toml", "sweep --seeds 2 --scenario cases/a.toml", "sweep --seeds 3 --cases cases"]
    {
        let summary =
            workspace.run_command(&format!("--json {command} --profile clean")).assert_exit_code(1).parse_json();
        assert_eq!(
            [&summary["violations"][0]["property"], &summary["properties"]["at-most-once"]],
            ["at-most-once", "fail"]
        );
        assert!(!summary["violations"].to_string().contains("b.toml"), "{summary}");
        workspace.run_json(&format!("{command} --profile clean --allow at-most-once"));
    }
    workspace
        .run_command("shrink cases/a.toml")
        .assert_exit_code(0)
        .assert_contains("[rules]\nrequire = [\"at-most-once\"]");
    workspace.run_command("daemon --scenario cases/a.toml --runs 1 --log-dir logs").assert_exit_code(1);
    workspace
        .run_command("sweep --seeds 0 --cases logs")
        .assert_exit_code(1)
        .assert_contains("at-most-once failed in logs");
}

#[test]
fn the_rules_of_one_scenario_do_not_apply_to_another() {
    let workspace = TempWorkspace::new();
    workspace.write_file(
        "strict.toml",
        format!("rules = {{ require = ['at-most-once'], expect = ['sent>=1'] }}\n{MESSAGE}"),
    );
    workspace.write_file("cases/a.toml", format!("{MESSAGE}faults = ['reply-lost', 'reply-lost', 'cms:42']"));
    workspace.run_json("sweep --profile clean --seeds 2 --scenario strict.toml --cases cases --expect 'unknown<=0'");
}

#[test]
fn a_flag_replaces_only_the_scenario_expectation_on_the_same_rate() {
    let workspace = TempWorkspace::new();
    workspace
        .write_file("a.toml", format!("profile = 'clean'\nrules.expect = ['sent>=1', 'unknown<=0.001']\n{MESSAGE}"));
    let summary = workspace.run_json("run --scenario a.toml --expect 'unknown<=0'");
    let expectations: Vec<_> =
        summary["expectations"].as_array().unwrap().iter().map(|result| &result["expect"]).collect();
    assert_eq!(expectations, ["sent>=1", "unknown<=0"]);
}

#[test]
fn a_case_that_cannot_decide_its_rules_is_rejected_before_the_sweep() {
    for (rule, cause) in [("expect = ['sent>=0.99']", "too small"), ("require = ['delivered']", "cannot be decided")] {
        let workspace = TempWorkspace::new();
        workspace.write_file("cases/a.toml", format!("rules.{rule}\n{MESSAGE}"));
        workspace
            .run_command("sweep --cases cases")
            .assert_exit_code(2)
            .assert_contains("cases/a.toml: ")
            .assert_contains(cause);
        assert!(!workspace.get_path("runs").exists());
    }
}

#[test]
fn the_cases_directory_accepts_every_scenario_format() {
    let workspace = TempWorkspace::new();
    for (name, text) in [
        ("a.toml", MESSAGE),
        ("b.csv", "to;text\n+447700900123;hi\n"),
        ("c.TSV", "to\ttext\n+447700900123\thi\n"),
        ("d.txt", "to\ttext\n+447700900123\t[[hi]]\n"),
        ("e.txt", MESSAGE),
    ] {
        workspace.write_file(&format!("cases/{name}"), text);
        assert_eq!(workspace.run_json(&format!("run --profile clean --scenario cases/{name}"))["sent"], 1, "{name}");
    }
    workspace.write_file("cases/README.txt", "Regression cases");
    workspace.write_file("cases/f.toml.disabled", MESSAGE);
    let output = workspace
        .run_command("--json sweep --seeds 0 --cases cases")
        .assert_exit_code(0)
        .assert_contains("skipped cases/README.txt and 1 more");
    assert_eq!(output.parse_json()["cases"], 5);
}

#[test]
fn a_sweep_ends_at_its_duration_or_its_seed_count() {
    let workspace = TempWorkspace::new();
    // The sweep always runs its first seed, however late the scheduler starts it.
    assert!(workspace.run_json("sweep --for 1us --messages 1")["scenarios"].as_u64() > Some(0));
    assert_eq!(workspace.run_json("sweep --for 1h --seeds 3")["scenarios"], 3);
}

#[test]
fn coverage_names_what_was_never_reached() {
    let workspace = TempWorkspace::new();
    let flaky = workspace.run_json("sweep --seed 1 --seeds 5 --length 10")["coverage"].take();
    assert_eq!(json!([flaky["outcomes"]["reached"], flaky["boundaries"]["reached"]]), json!([["ok", "cms"], []]));
    assert!(flaky["outcomes"]["never"].as_array().unwrap().contains(&json!("reply-lost")));
    let hostile = workspace.run_json("sweep --seed 1 --seeds 200 --profile hostile")["coverage"].take();
    assert_eq!([&hostile["outcomes"]["never"], &hostile["boundaries"]["never"]], [&json!([]); 2]);
    assert!(hostile["recovery"]["never"].as_array().unwrap().contains(&json!("power-cycle")));
}

#[test]
fn sigint_prints_the_partial_totals() {
    let workspace = TempWorkspace::new();
    let mut command =
        workspace.make_gsmrig_command("--json sweep --for 1h --profile clean --expect 'sent>=1' --log log");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The seed is printed once signals are handled.
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    send_signal(&child, Signal::INT);
    let summary = CommandOutput::from(child.wait_with_output().unwrap()).assert_exit_code(130).parse_json();
    assert_eq!(json!([summary["verdict"], summary["violations"]]), json!(["error", []]));
    assert_eq!(summary["messages"], 50 * summary["scenarios"].as_u64().unwrap());
    assert_eq!(workspace.read_events("log", "end")[0]["sent"], summary["sent"]);
}

#[test]
fn merged_shards_equal_the_unsharded_sweep() {
    for flags in
        ["--expect 'sent>=0.3' --false-alarm 0.01", "--require at-most-once", "--cases cases --require at-most-once"]
    {
        let workspace = TempWorkspace::new();
        workspace.write_file("cases/a.toml", format!("{MESSAGE}faults = ['reply-lost']"));
        for shard in 0..4 {
            workspace.run_command(&format!("{HOSTILE_SWEEP} {flags} --shard {shard}/4 --log {shard}"));
        }
        let unsharded = get_summary(&workspace, &format!("{HOSTILE_SWEEP} {flags}"));
        assert_eq!(unsharded["verdict"], if flags.contains("--require") { "fail" } else { "pass" });
        assert_eq!(get_summary(&workspace, "report 2 0 3 1"), unsharded, "{flags}");
    }
}

#[test]
fn missing_duplicate_and_mismatched_shards_are_reported() {
    let workspace = TempWorkspace::new();
    for (shard, log) in [("0/3", "a"), ("1/3", "b"), ("1/3", "b2"), ("2/3", "c"), ("2/3 --backoff 1s", "other")] {
        workspace.run_json(&format!("{HOSTILE_SWEEP} --shard {shard} --log {log}"));
    }
    workspace.run_command("report a c --json").assert_exit_code(2).assert_contains("shard 1/3 is missing");
    workspace
        .run_command("report a b b2 c --json")
        .assert_exit_code(2)
        .assert_contains("shard 1/3 is doubled, in b and b2");
    workspace.run_command("report a b other --json").assert_exit_code(2).assert_contains("other: is of another sweep");
}

#[test]
#[ignore = "needs GNU parallel"]
fn four_shards_under_gnu_parallel_equal_the_unsharded_sweep() {
    let workspace = TempWorkspace::new();
    let mut parallel = Command::new("parallel");
    parallel.args(["--quote", env!("CARGO_BIN_EXE_gsmrig")]).args(HOSTILE_SWEEP.split(' '));
    parallel.args("--shard {}/4 --log shard-{} ::: 0 1 2 3".split(' '));
    CommandOutput::from(
        parallel.current_dir(workspace.get_directory()).env("HOME", workspace.get_directory()).output().unwrap(),
    )
    .assert_exit_code(0);
    assert_eq!(
        get_summary(&workspace, "report shard-0 shard-1 shard-2 shard-3"),
        get_summary(&workspace, HOSTILE_SWEEP)
    );
}

#[test]
fn a_sweep_never_opens_a_port() {
    let workspace = TempWorkspace::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("tcp://{}", listener.local_addr().unwrap());
    workspace.write_file("rig.toml", format!("modem.port = '{port}'"));
    workspace.run_command(&format!("sweep --port {port}")).assert_exit_code(2).assert_contains("--port");
    workspace.run_command("sweep --rig rig.toml").assert_exit_code(2).assert_contains("--rig");
    for profile in ["bench", "alternate", "blend", "overlay"] {
        workspace
            .run_command(&format!("sweep --profile {profile}"))
            .assert_exit_code(2)
            .assert_contains("never opens a port");
        assert_eq!(
            workspace.run_json(&format!("sweep --profile {profile} --sim-only --seeds 2"))["real_submissions"],
            0
        );
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn bad_input_is_refused_with_its_cause_before_anything_runs() {
    let workspace = TempWorkspace::new();
    for (flags, cause) in [
        ("--require at-most-onec", "at-most-once"),
        ("--allow everything", "no-false-sent"),
        ("--require fifo --allow fifo", "both required and allowed"),
        ("--expect sent", "write it in quotes"),
        ("--expect 'snet>=0.9'", "sent"),
        ("--expect 'sent>=99'", "from 0 to 1"),
        ("--expect 'sent>=NaN'", "from 0 to 1"),
        ("--expect 'sent>=0'", "can never fail"),
        ("--expect 'sent>=0.9' --false-alarm 0", "--false-alarm must be"),
        ("--seed 1 --seeds 9 --shard 5/3", "no shard 5 of 3"),
        ("--seed 1 --seeds 9 --shard 3/3", "count from 0 to 2"),
        ("--seed 1 --seeds 9 --shard 0/0", "not a shard"),
        ("--seeds 9 --shard 0/3", "a given seed"),
        ("--seed 1 --shard 0/3", "needs --seeds"),
        ("--seeds 0", "would run nothing"),
        ("--for 0s", "would run nothing"),
        ("--jobs 0", "--jobs"),
        ("--jobs 99999", "over the limit"),
        ("--cases nowhere", "nowhere: cannot be read"),
    ] {
        workspace.run_command(&format!("sweep {flags}")).assert_exit_code(2).assert_contains(cause);
    }
    assert!(!workspace.get_path("runs").exists());
}

#[test]
fn a_sweep_continues_with_fewer_threads_than_requested() {
    let workspace = TempWorkspace::new();
    let flags = "sweep --json --seed 1 --seeds 40 --messages 2 --jobs 20";
    // The address space limit allows three such stacks.
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v 1000000; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_gsmrig")]).args(flags.split(' '));
    limited
        .env("RUST_MIN_STACK", (256 << 20).to_string())
        .env("MALLOC_ARENA_MAX", "1")
        .current_dir(workspace.get_directory());
    let summary = CommandOutput::from(limited.output().unwrap()).assert_exit_code(0).parse_json();
    assert_eq!(summary["digest"], workspace.run_command(flags).parse_json()["digest"]);
}
