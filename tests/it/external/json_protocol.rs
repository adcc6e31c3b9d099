//! External senders that use the JSON protocol, on the default clock.

use std::fs;
use std::process::Stdio;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::*;
use crate::modem::{Script, TransportKind, accept_submission, refuse_submission};
use crate::support::{send_signal, wait_until};

#[test]
fn correct_sender_passes_and_other_output_is_logged() {
    let workspace = create_workspace(
        &format!("echo hello; echo '{{\"id\":7}}'; echo oops >&2\n{CORRECT_SENDER}"),
        &["", "'cms:42'", "'cms:1', 'cms:1'"],
    );
    let summary = run_sender_script(&workspace, "--log a.jsonl --require fifo --allow attempt-cap").parse_json();
    assert_eq!((&summary["sent"], &summary["unreachable"], &summary["submissions"]), (&json!(2), &json!(1), &json!(5)));
    assert_eq!(get_failed_properties(&summary), ["fifo"], "it retries at once, not from the back");
    run_sender_script(&workspace, "").assert_exit_code(0);
    let mut output_lines: Vec<_> =
        workspace.read_events("a.jsonl", "output").iter().map(|event| event["text"].to_string()).collect();
    output_lines.sort();
    assert_eq!(output_lines, [r#""hello""#, r#""oops""#, r#""{\"id\":7}""#]);
    assert_eq!(workspace.read_events("a.jsonl", "outcome")[1]["attempts"], 2);
}

#[test]
fn a_program_gets_its_port_its_messages_and_then_the_end_of_input() {
    let workspace = TempWorkspace::new();
    workspace.write_file(
        "case.toml",
        "[[message]]\nto = \"+44 7700 900123\"\ntext = \"$(touch x) \\\"{port}\\\"\\n\\u2028é\"\n",
    );
    workspace.write_file("sender.sh", "test -c \"${1#at=}\" && test \"$1\" = \"at=$GSMRIG_PORT\" && cat > got && echo '{\"id\":1,\"state\":\"failed\"}'");
    workspace.run_command("run --scenario case.toml --allow progress -- sh sender.sh at={port}").assert_exit_code(0);
    assert_eq!(
        workspace.read_file("got"),
        "{\"id\":1,\"to\":\"+447700900123\",\"text\":\"$(touch x) \\\"{port}\\\"\\n\\u2028é\"}\n"
    );
    assert!(!workspace.get_path("x").exists());
}

#[test]
fn each_faulty_sender_fails_its_property() {
    let senders = [
        (FALSE_SENT_SENDER, "'cms:42'", "", "no-false-sent"),
        ("send() { submit $1; claim $id failed; }; each", "'sent-but-cms:500'", "", "no-false-failure"),
        ("send() { submit $1; submit $1; claim $id sent; }; each", "", "", "no-resend"),
        ("send() { submit 9; claim $id unknown; }; each", "", "", "intact"),
        (CORRECT_SENDER, "'cms:42'", "--max-attempts 1", "attempt-cap"),
        (CORRECT_SENDER, "'sent-but-cms:500'", "--require at-most-once", "at-most-once"),
    ];
    for (script, faults, flags, property) in senders {
        let summary = run_sender_script(&create_workspace(script, &[faults]), &format!("--timeout 1m {flags}"))
            .assert_exit_code(1)
            .parse_json();
        assert_eq!(get_failed_properties(&summary), [property]);
        assert_eq!(summary["violations"][0]["flaky"], false);
    }
}

#[test]
fn messages_failed_without_attempt_are_counted() {
    let stops_after_failure =
        "send() { if [ -z \"$dead\" ] && submit $1; then claim $id sent; else dead=1; claim $id failed; fi; }; each";
    let summary = run_sender_script(&create_workspace(stops_after_failure, &["", "'cms:42'", "", ""]), "")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!(get_failed_properties(&summary), ["progress"]);
    assert_eq!((&summary["unreachable"], &summary["untried"]), (&json!(3), &json!(2)));
    let corrupting_sender = "send() { submit 9; submit 9; claim $id failed; }; each";
    let summary = run_sender_script(&create_workspace(corrupting_sender, &[""]), "").assert_exit_code(1).parse_json();
    assert_eq!((&summary["untried"], get_failed_properties(&summary)), (&json!(null), vec!["intact"]));
}

#[test]
fn failure_that_does_not_recur_is_flaky() {
    let workspace =
        create_workspace(&format!("if mkdir once; then {FALSE_SENT_SENDER}; else {CORRECT_SENDER}; fi"), &["'cms:42'"]);
    workspace
        .run_command("run --scenario case.toml -- sh sender.sh")
        .assert_exit_code(1)
        .assert_contains("no-false-sent")
        .assert_contains("flaky");
}

#[test]
fn crash_hang_flood_and_invalid_answer_fail_settled() {
    let programs = [
        ("echo last words; exit 3", "", "`sh` exited with status 3 without a verdict on 1 message"),
        ("printf 'last words'; kill -SEGV $$", "", "`sh` crashed with SIGSEGV"),
        ("printf 'last words'; exec sleep 600", "--deadline 1s", "hangs or is too slow: the deadline of 1s passed"),
        ("yes last words", "", "flooded its output"),
        ("echo last words; read -r _; claim 1 maybe; sleep 600", "", "the state must be sent, failed or unknown"),
        ("echo last words; read -r _; claim 2 sent; sleep 600", "", "no message with that id"),
        ("echo last words; read -r _; claim 1 failed; claim 1 unknown", "", "already called that message failed"),
    ];
    for (script, flags, cause) in programs {
        let workspace = create_workspace(script, &[""]);
        let summary = run_sender_script(&workspace, &format!("--log a.jsonl --allow progress {flags}"))
            .assert_exit_code(1)
            .parse_json();
        let detail = summary["violations"][0]["detail"].as_str().unwrap();
        assert!(detail.contains(cause) && detail.contains("\"last words\""), "{detail}");
        assert_eq!(get_failed_properties(&summary), ["settled"]);
        assert!(workspace.read_file("a.jsonl").len() < 1 << 20);
    }
}

#[test]
fn crash_is_shown_with_the_line_that_names_its_error() {
    let stack = "    at frame (file:1:1)\n".repeat(12);
    let cases = [
        (
            "Traceback (most recent call last):\n  File \"a.py\"\nserial.SerialException: busy\n",
            "serial.SerialException: busy",
        ),
        ("    throw error;\nError: ENOENT: no such file\n", "Error: ENOENT: no such file"),
        ("TypeError [ERR_INVALID_ARG_TYPE]: bad path\n", "TypeError [ERR_INVALID_ARG_TYPE]: bad path"),
        ("panic: index out of range\n\ngoroutine 1 [running]:\n", "panic: index out of range"),
        (
            "thread 'main' (7) panicked at src/main.rs:2:5:\nno port\n",
            "thread 'main' (7) panicked at src/main.rs:2:5: no port",
        ),
        (
            "Exception in thread \"main\" java.io.IOException: lost\n",
            "Exception in thread \"main\" java.io.IOException: lost",
        ),
        ("12:00 FATAL no configuration\n12:00 error while closing\n", "12:00 FATAL no configuration"),
        ("[error] cannot lock the port\n", "[error] cannot lock the port"),
    ];
    for (output, expected_line) in cases {
        let workspace = create_workspace("cat output >&2; exit 1", &[""]);
        workspace.write_file("output", format!("starting\n{output}{stack}"));
        let summary = run_sender_script(&workspace, "").assert_exit_code(1).parse_json();
        let detail = summary["violations"][0]["detail"].as_str().unwrap();
        assert!(detail.contains(&format!("its error: \"{expected_line}\"; its last output")), "{detail}");
    }
}

#[test]
fn failure_under_speed_is_not_confirmed() {
    let workspace = create_workspace(FALSE_SENT_SENDER, &["'cms:42'"]);
    let summary = run_sender_script(&workspace, "--speed 2").assert_exit_code(1).parse_json();
    let violation = &summary["violations"][0];
    assert_eq!((&summary["clock"], &violation["flaky"]), (&json!("wall"), &Value::Null));
    assert!(violation["detail"].as_str().unwrap().contains("not confirmed"), "{violation}");
}

#[test]
#[cfg(not(virtual_time))]
fn build_without_virtual_time_uses_the_wall_clock() {
    let workspace = create_workspace(CORRECT_SENDER, &[""]);
    let output = run_sender_script(&workspace, "")
        .assert_exit_code(0)
        .assert_contains("using the wall clock, since virtual time is unavailable");
    assert_eq!(output.parse_json()["clock"], "wall");
    run_sender_script(&workspace, "--clock virtual")
        .assert_exit_code(2)
        .assert_contains("the cargo feature `virtual-time`");
}

#[test]
fn no_process_or_file_remains_after_exit_or_signal() {
    let script = "sleep 600 & setsid sleep 600 & trap '' TERM; touch \"$TMPDIR/file\" started\n\
        while test -e hang; do :; done; read -r _; submit 1; claim 1 sent";
    let clocks = if cfg!(virtual_time) { &["wall", "virtual"][..] } else { &["wall"] };
    let signals = [None, Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL)];
    for (clock, signal) in clocks.iter().flat_map(|&clock| signals.map(|signal| (clock, signal))) {
        let workspace = create_workspace(script, &[""]);
        let temp_directory = workspace.get_path("tmp");
        fs::create_dir(&temp_directory).unwrap();
        if signal.is_some() {
            workspace.write_file("hang", "");
        }
        let mut command =
            workspace.make_gsmrig_command(&format!("run --scenario case.toml --clock {clock} -- sh sender.sh"));
        let mut gsmrig =
            command.env("TMPDIR", &temp_directory).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the program", || workspace.get_path("started").exists().then_some(()));
        if let Some(signal) = signal {
            send_signal(&gsmrig, signal);
        }
        let exit_code = gsmrig.wait().unwrap().code();
        let is_directory_removed = || fs::read_dir(&temp_directory).unwrap().next().is_none();
        if signal == Some(Signal::KILL) {
            // On the wall clock, a process that has left the group outlives a killed gsmrig.
            let max_survivor_count = usize::from(clock == "wall");
            let is_cleaned_up = || is_directory_removed() && find_processes(&workspace).len() <= max_survivor_count;
            wait_until("the cleanup", || is_cleaned_up().then_some(()));
            find_processes(&workspace).into_iter().for_each(|id| _ = kill_process(id, Signal::KILL));
        } else {
            assert!(is_directory_removed() && find_processes(&workspace).is_empty(), "{clock} clock, after {signal:?}");
            assert_eq!(exit_code, Some(if signal.is_some() { 130 } else { 0 }));
        }
    }
}

#[test]
fn a_sweep_finds_and_shrinks_a_failure_and_the_case_starts_no_program() {
    // Shrinking rewrites the texts, which this sender cannot send, so it claims without sending.
    let workspace =
        create_workspace("send() { if [ $id = 3 ]; then claim $id sent; else claim $id failed; fi; }; each", &[""]);
    let output = workspace.run_command(
        "sweep --json --seeds 3 --seed 1 --messages 6 --alphabet ascii --out small.toml -- sh sender.sh secret",
    );
    let summary = output
        .assert_exit_code(1)
        .assert_contains("gsmrig run --scenario small.toml -- sh sender.sh secret")
        .parse_json();
    assert_eq!((&summary["scenarios"], &summary["failed_scenarios"]), (&json!(3), &json!(3)));
    assert_eq!(summary["violations"][0]["flaky"], false);
    assert_eq!(workspace.read_file("small.toml").matches("[[message]]").count(), 3);
    assert!(!workspace.read_file("small.toml").contains("secret"));
    workspace
        .run_command("run --scenario small.toml -- sh sender.sh")
        .assert_exit_code(1)
        .assert_contains("message 3 was reported sent");
    for command in ["run --scenario small.toml", "sweep --seeds 1 --scenario small.toml", "sweep --seeds 0 --cases ."] {
        workspace.run_command(command).assert_contains("found with `sender.sh`, but the built-in sender runs it here");
    }
    workspace.run_command("run --scenario small.toml").assert_exit_code(0);
}

#[test]
fn a_wall_clock_sweep_runs_more_scenarios_at_once_than_there_are_cores() {
    let seed_count = std::thread::available_parallelism().unwrap().get() + 2;
    let script = format!(
        "mkdir -p met; touch met/$$; until [ $(ls met | wc -l) = {seed_count} ]; do sleep 0.05; done\n{CORRECT_SENDER}"
    );
    create_workspace(&script, &[""])
        .run_command(&format!(
            "sweep --scenario case.toml --seeds {seed_count} --clock wall --deadline 1m -- sh sender.sh"
        ))
        .assert_exit_code(0);
}

#[test]
fn log_is_rechecked_without_the_program_and_shrunk_with_it() {
    let workspace = create_workspace(&format!("touch started\n{FALSE_SENT_SENDER}"), &["", "'urc'", "'cms:42'", ""]);
    let digest = run_sender_script(&workspace, "--log a.jsonl").assert_exit_code(1).parse_json()["digest"].clone();
    fs::remove_file(workspace.get_path("started")).unwrap();
    let replayed = workspace.run_json("replay a.jsonl");
    assert_eq!(
        (&replayed["replay"], &replayed["verdict"], &replayed["digest"]),
        (&json!("judged"), &json!("fail"), &digest)
    );
    assert!(!workspace.get_path("started").exists());
    assert_eq!(workspace.run_json("shrink a.jsonl --deadline 20s -- sh sender.sh")["messages"], 1);
}

#[test]
fn a_log_of_a_real_modem_gives_a_program_the_same_outcomes() {
    let modem = Script::new()
        .with_submission_actions([accept_submission(), refuse_submission(42), accept_submission()])
        .start(TransportKind::Pty);
    let workspace = create_workspace("", &["", ""]);
    workspace
        .run_command(&format!("run --scenario case.toml --profile bench --log real.jsonl {}", modem.format_flags()))
        .assert_exit_code(0);
    // A case from a real log has placeholder texts and replacement recipients: "1 " and "2 " to +447700900623.
    let sender = MODEM_FUNCTIONS.replace("091032000804006D003%s", "096032000804003%s0020");
    workspace.write_file("sender.sh", sender + "send() { submit $id || submit $id; claim $id sent; }; each");
    workspace
        .run_command("replay real.jsonl --log again.jsonl -- sh sender.sh")
        .assert_exit_code(0)
        .assert_contains("not an exact replay");
    assert_eq!(get_outcomes(&workspace, "again.jsonl"), ["ok", "cms:42", "ok"]);
}

#[test]
fn only_guarded_submissions_of_a_program_reach_the_real_modem() {
    let modem =
        Script::new().with_submission_actions([refuse_submission(42), accept_submission()]).start(TransportKind::Pty);
    let unlisted_submission =
        "printf 'AT+CMGS=17\\r' >&3; read -r _ <&3; printf '0001000C91447700094065000804006D0039\\032' >&3; result";
    let workspace = create_workspace(
        &format!("ask AT+CMGD=1,4; ask 'ATD123;'; ask 'AT&W'; {unlisted_submission}\n{CORRECT_SENDER}"),
        &["", "", ""],
    );
    workspace
        .write_file("half.toml", "route = { mode = \"alternate\", real = 1, sim = 1 }\nsend = { latency = \"10ms\" }");
    let flags = format!("--profile half.toml --allow intact {}", modem.format_flags());
    run_sender_script(&workspace, &format!("{flags} --speed 2"))
        .assert_exit_code(2)
        .assert_contains("does not apply to a real modem");
    run_sender_script(&workspace, &format!("{flags} --clock virtual")).assert_exit_code(2).assert_contains("virtual");
    let summary = run_sender_script(&workspace, &flags).assert_exit_code(0).parse_json();
    assert_eq!(summary["clock"], "wall");
    assert_eq!((&summary["sent"], &summary["real_submissions"]), (&json!(3), &json!(3)));
    let state = modem.get_state();
    assert_eq!(state.submissions.iter().map(|part| part.text.as_str()).collect::<Vec<_>>(), ["m1", "m1", "m3"]);
    let is_forbidden = |command: &String| ["+CMGD=1,4", "D123", "&W"].iter().any(|text| command.contains(text));
    assert!(!state.commands.iter().any(is_forbidden));
}

#[test]
fn a_programs_timeout_also_ends_the_wait_for_a_silent_real_modem() {
    let modem = Script::new().with_submission_actions([vec![]]).start(TransportKind::Pty);
    let functions_without_wait =
        MODEM_FUNCTIONS.replace("\"$1\" >&3; result; }\nclaim", "\"$1\" >&3; sleep 1; }\nclaim");
    let workspace = create_workspace("", &[""]);
    workspace.write_file("sender.sh", functions_without_wait + "send() { submit $1; claim $id unknown; }; each");
    run_sender_script(&workspace, &format!("--profile bench --timeout 500ms --log a.jsonl {}", modem.format_flags()))
        .assert_exit_code(3);
    assert_eq!(workspace.read_log_lines("a.jsonl")[0]["sender"]["timeout"], "500ms");
}

#[test]
fn a_program_stops_at_the_budget_and_is_never_run_twice_on_a_real_modem() {
    let modem =
        Script::new().with_submission_actions([refuse_submission(42), accept_submission()]).start(TransportKind::Pty);
    let flags = format!("--profile bench {}", modem.format_flags());
    let summary =
        run_sender_script(&create_workspace(FALSE_SENT_SENDER, &["", ""]), &flags).assert_exit_code(1).parse_json();
    assert_eq!(
        (get_failed_properties(&summary), &summary["violations"][0]["flaky"]),
        (vec!["no-false-sent"], &Value::Null)
    );
    run_sender_script(&create_workspace(CORRECT_SENDER, &["", "", ""]), &format!("{flags} --budget 1"))
        .assert_exit_code(3)
        .assert_contains("budget");
    assert_eq!(modem.get_state().submissions.len(), 3);
}

#[test]
fn no_pin_reaches_the_program_or_the_log() {
    let script = r#"echo "rig: $GSMRIG_PIN"; echo 'AT+CPIN="8642"'; echo 'pin = 8642'; echo 'unlocking SIM with 8642'
        ask 'AT+CPIN="8642"'; echo 'tried 8642, or is it 97531'; exit 1"#;
    let workspace = create_workspace(script, &[""]);
    let mut command =
        workspace.make_gsmrig_command("run -v --scenario case.toml --log a.jsonl -- sh sender.sh --pin 8642");
    let output = CommandOutput::from(command.env("GSMRIG_PIN", "97531").output().unwrap()).assert_exit_code(1);
    let texts = workspace
        .read_log_lines("a.jsonl")
        .into_iter()
        .map(|line| ["text", "bytes", "why", "outside"].map(|key| line[key].to_string()).concat());
    let visible_text = texts.collect::<String>()
        + &output
            .stdout
            .lines()
            .filter(|line| !line.starts_with("digest") && !line.starts_with("replay"))
            .collect::<String>();
    assert!(
        visible_text.contains("rig:") && !visible_text.contains("8642") && !visible_text.contains("97531"),
        "{visible_text}"
    );
}

#[test]
fn invalid_flags_are_rejected() {
    let invalid_inputs = [
        ("run --speed 5", "for an external sender"),
        ("run --observe-for 1m", "--observe-for is for an external sender"),
        ("run --clock virtual --speed 5 -- sh", "cannot be used with --clock virtual"),
        ("run --clock virtul -- sh", "did you mean `virtual`"),
        ("run --speed 0 -- sh", "--speed"),
        ("run --deadline 0s -- sh", "above zero"),
        ("run --backoff 1s -- sh", "--backoff sets up the built-in sender"),
        ("run --target kannel -- sh", "cannot be used with"),
        ("run --target kanel", "did you mean `kannel`"),
        ("sweep -- no-such-sender", "`no-such-sender` was not found"),
        ("run -- 'sh sender.sh'", "a word of its own"),
    ];
    let workspace = TempWorkspace::new();
    for (arguments, cause) in invalid_inputs {
        workspace.run_command(arguments).assert_exit_code(2).assert_contains(cause);
    }
    assert!(!workspace.get_path("runs").exists());
}

#[cfg(virtual_time)]
#[test]
fn waiting_for_the_end_of_several_listed_persistent_faults_is_no_hang() {
    let script = "send() { until ask AT+CSCA? && submit $1; do sleep 30; done; claim $id sent; }; each";
    let workspace = create_workspace(script, &["'sim-gone', 'sim-gone', 'sim-gone'"]);
    assert_eq!(run_sender_script(&workspace, "").assert_exit_code(0).parse_json()["submissions"], 4);
}
