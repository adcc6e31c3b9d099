//! Each route mode, with a modem on a terminal and on TCP.

use serde_json::{Value, json};

use crate::modem::{
    Action, Modem, OWN_NUMBER, Script, State, TransportKind, accept_submission, refuse_submission, unplug_port,
    write_output,
};
use crate::support::{TempWorkspace, wait_until};

const TRANSPORT_KINDS: [TransportKind; 2] = [TransportKind::Pty, TransportKind::Tcp];

impl TempWorkspace {
    /// Creates a workspace whose `rig.toml` names `modem`, with no command gap. `extra_lines` continue its `[guard]` table.
    pub fn with_rig(modem: &Modem, extra_lines: &str) -> TempWorkspace {
        let workspace = TempWorkspace::new();
        let rig = format!(
            "[modem]\nport = \"{}\"\ncommand_gap = \"0s\"\n[guard]\nrecipients = [\"{OWN_NUMBER}\"]\n{extra_lines}\n",
            modem.port
        );
        workspace.write_file("rig.toml", rig);
        workspace.write_file(
            "quiet-alternate.toml",
            "extends = \"alternate\"\n[route]\nsim = 2\n[send]\nlatency = \"1ms\"\n[send.outcomes]\nok = 1\n",
        );
        workspace
    }

    /// Writes `case.toml`, with these texts and faults.
    pub fn write_texts(&self, messages: &[(&str, &[&str])]) {
        let format_message = |(text, faults): &(&str, &[&str])| {
            format!("[[message]]\nto = \"{OWN_NUMBER}\"\ntext = \"{text}\"\nfaults = {faults:?}\n")
        };
        self.write_file("case.toml", messages.iter().map(format_message).collect::<String>());
    }

    /// Runs with `rig.toml`, asserts the exit code and an exact replay, and returns the summary.
    #[track_caller]
    pub fn run_on_bench(&self, flags: &str, code: i32) -> Value {
        let summary =
            self.run_command(&format!("--json run --rig rig.toml {flags}")).assert_exit_code(code).parse_json();
        self.assert_exact_replay(&summary);
        summary
    }

    #[track_caller]
    pub fn assert_exact_replay(&self, summary: &Value) {
        let mut replayed = self.run_json(&format!("replay {}", summary["log"].as_str().unwrap()));
        assert_eq!(replayed.as_object_mut().unwrap().remove("replay").unwrap(), "exact");
        assert_eq!(&replayed, summary);
    }
}

pub fn get_counts<const N: usize>(summary: &Value, keys: [&str; N]) -> [u64; N] {
    keys.map(|key| summary[key].as_u64().unwrap())
}

#[test]
fn a_real_run_agrees_with_the_modem() {
    for transport_kind in TRANSPORT_KINDS {
        let modem = Script::new()
            .with_submission_actions([accept_submission(), refuse_submission(42)])
            .with_split_output(1)
            .start(transport_kind);
        let summary = TempWorkspace::with_rig(&modem, "").run_on_bench("", 0);
        assert_eq!(get_counts(&summary, ["messages", "sent", "real_submissions"]), [3, 3, 4]);
        assert_eq!(
            (&summary["duplicates"], &summary["properties"]["no-false-sent"]),
            (&Value::Null, &json!("not-checked"))
        );
        assert_eq!(modem.get_state().list_accepted_texts().len(), 3);
    }
}

#[test]
fn late_result_revises_its_attempt_without_a_retry() {
    for transport_kind in TRANSPORT_KINDS {
        // The result is withheld until the driver's first probe, which follows its timeout.
        let mut is_result_sent = false;
        let send_late_result = move |command: &str, modem: &mut State| {
            if modem.submissions.is_empty() || is_result_sent {
                return None;
            }
            is_result_sent = true;
            Some(vec![Action::Confirm, write_output(modem.execute_command(command))])
        };
        let modem = Script::new()
            .with_submission_actions([vec![Action::Accept]])
            .on_command(send_late_result)
            .with_split_output(1)
            .start(transport_kind);
        let summary = TempWorkspace::with_rig(&modem, "").run_on_bench("--messages 1 --timeout 1s", 0);
        assert_eq!(get_counts(&summary, ["sent", "real_submissions"]), [1, 1]);
        assert_eq!(modem.get_state().list_accepted_texts().len(), 1);
    }
}

#[test]
fn alternate_keeps_a_message_on_its_route_for_retries() {
    for transport_kind in TRANSPORT_KINDS {
        let modem =
            Script::new().with_submission_actions([refuse_submission(42)]).with_split_output(2).start(transport_kind);
        let workspace = TempWorkspace::with_rig(&modem, "");
        workspace.write_texts(&[("one", &[]), ("two", &["cms:41"]), ("three", &[]), ("four", &[])]);
        let summary = workspace.run_on_bench("--profile quiet-alternate.toml --scenario case.toml", 0);
        assert_eq!(get_counts(&summary, ["sent", "submissions", "real_submissions"]), [4, 6, 3]);
        assert_eq!((&summary["real"]["sent"], &summary["real"]["causes"]), (&json!(2), &json!({"cms:42": 1})));
        assert_eq!(modem.get_state().list_accepted_texts(), ["four", "one"]);
    }
}

#[test]
fn blend_draws_the_same_routes_from_the_same_seed() {
    let routed = TRANSPORT_KINDS.map(|transport_kind| {
        let modem = Script::new().start(transport_kind);
        let workspace = TempWorkspace::with_rig(&modem, "");
        let summary = workspace.run_on_bench("--profile blend --seed 5 --messages 12 --log a.jsonl", 0);
        assert_eq!(summary["real_submissions"], modem.get_state().submissions.len());
        workspace.read_events("a.jsonl", "billed").iter().map(|billed| billed["message"].clone()).collect::<Vec<_>>()
    });
    assert!(routed[0] == routed[1] && (1..8).contains(&routed[0].len()), "{routed:?}");
}

#[test]
fn in_overlay_a_simulated_refusal_is_free_and_a_simulated_error_hides_a_real_send() {
    for transport_kind in TRANSPORT_KINDS {
        let modem = Script::new().start(transport_kind);
        let workspace = TempWorkspace::with_rig(&modem, "");
        workspace.write_texts(&[("one", &["cms:42", "ok"]), ("two", &["sent-but-cms:500", "ok"])]);
        let summary = workspace.run_on_bench("--profile overlay --scenario case.toml", 0);
        assert_eq!(get_counts(&summary, ["sent", "attempts", "real_submissions"]), [2, 4, 3]);
        assert_eq!(modem.get_state().list_accepted_texts(), ["two", "one", "two"]);
    }
}

#[test]
fn a_blended_run_awaits_the_real_result_after_its_sender_has_timed_out() {
    let log_directory = TempWorkspace::new();
    let log_path = log_directory.get_path("a.jsonl");
    let flags = format!("--profile overlay --scenario case.toml --timeout 200ms --max-attempts 1 --log {log_path:?}");
    let accept_after_timeout = move |_: &mut State| {
        let has_timed_out = || std::fs::read_to_string(&log_path).unwrap().contains("\"event\":\"attempt\"");
        wait_until("the end of the attempt", || has_timed_out().then(accept_submission))
    };
    let modem = Script::new().on_submission(accept_after_timeout).start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.write_texts(&[("one", &["reply-lost"])]);
    let summary = workspace.run_on_bench(&flags, 0);
    assert_eq!((&summary["unknown"], &summary["real"]["confirmed_submissions"]), (&json!(1), &json!(1)));
    assert_eq!(modem.get_state().settings, Script::new().into_parts().1.settings);
}

#[test]
fn a_modem_that_restarts_or_is_unplugged_is_recovered() {
    for (transport_kind, profile) in [(TransportKind::Pty, "bench"), (TransportKind::Tcp, "quiet-alternate.toml")] {
        let faults = [vec![Action::Restart, write_output(b"\xff\r\nRDY\r\n")], vec![unplug_port(100), Action::Restart]];
        let modem = Script::new().with_submission_actions(faults).start(transport_kind);
        let summary = TempWorkspace::with_rig(&modem, "").run_on_bench(&format!("--profile {profile} --messages 1"), 0);
        assert_eq!(summary["real"]["causes"], json!({"reboot": 1, "port-lost": 1}));
        assert_eq!((&summary["sent"], modem.get_state().list_accepted_texts().len()), (&json!(1), 1));
    }
}

#[test]
fn deliveries_are_observed_on_every_route() {
    for (profile, real_count) in [("bench", 2), ("quiet-alternate.toml", 1), ("overlay", 2)] {
        let modem = Script::new().with_split_output(3).start(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "");
        let faults: &[&str] = if profile == "overlay" { &["ok", "ok"] } else { &[] };
        workspace.write_texts(&[(&"Grüße ☃🙂 ".repeat(9), faults), ("short", faults)]);
        workspace.write_file("profile.toml", format!("extends = \"{profile}\"\n[delivery]\ndelay = \"1ms\"\n"));
        let summary =
            workspace.run_on_bench("--profile profile.toml --scenario case.toml --loopback --delivery-reports", 0);
        assert_eq!(
            [&summary["delivery"]["delivered"], &summary["duplicates"], &summary["real"]["sent"]],
            [2, 0, real_count]
        );
        // `progress` needs the fault model, which a real route does not have.
        let mut statuses = summary["properties"].as_object().unwrap().iter();
        assert!(statuses.all(|(property, status)| status == "pass" || property == "progress"), "{summary}");
        assert!(modem.get_state().store.is_empty());
    }
}

#[test]
fn text_summary_separates_real_and_simulated_totals_without_repeats() {
    let modem = Script::new().with_submission_actions([refuse_submission(42)]).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let output = workspace
        .run_command("run --rig rig.toml --budget 2")
        .assert_exit_code(3)
        .assert_contains("3: 1 sent, 1 unreachable, 1 skipped (all real");
    assert_eq!(output.stdout.matches("42: congestion").count(), 1);
    let output =
        workspace.run_command("run --rig rig.toml --profile quiet-alternate.toml --messages 6").assert_exit_code(0);
    output.assert_contains("  real       2: 2 sent").assert_contains("  simulated  4: 4 sent");
}

#[test]
fn unused_port_or_real_route_without_a_port_is_an_error() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.run_command("run --profile blend").assert_exit_code(2).assert_contains("--sim-only");
    workspace.run_command("run --rig rig.toml --profile flaky").assert_exit_code(2).assert_contains("would be ignored");
    assert_eq!(workspace.run_json("run --rig rig.toml --sim-only")["real_submissions"], 0);
    assert!(modem.get_state().commands.is_empty());
}
