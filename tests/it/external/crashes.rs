//! Killing and restarting an external sender, on each clock.

use serde_json::json;

use super::*;

const CLOCK_FLAGS: &[&str] = if cfg!(virtual_time) { &["--clock virtual", "--speed 10"] } else { &["--speed 10"] };
/// Defines `is_restart`, and leaves any open prompt before `MODEM_FUNCTIONS` configure the modem.
const PROLOGUE: &str = r#"
is_restart() { [ "$(wc -l < "$GSMRIG_DIR/starts")" -gt 1 ]; }
echo >> "$GSMRIG_DIR/starts"
exec 3<>"$GSMRIG_PORT"
skip_until() { while read -r line <&3; do case $line in $1*) return;; esac; done; }
if is_restart; then printf '\033AT+CMGF?\r' >&3; skip_until +CMGF:; skip_until OK; fi
"#;

fn create_crash_workspace(script: &str, faults: &[&str]) -> TempWorkspace {
    let workspace = create_workspace("", faults);
    workspace.write_file("sender.sh", format!("{PROLOGUE}{MODEM_FUNCTIONS}\n{script}\n"));
    workspace
}

fn list_queued_numbers(workspace: &TempWorkspace, log: &str) -> Vec<u64> {
    workspace.read_events(log, "queued").iter().map(|event| event["message"].as_u64().unwrap()).collect()
}

#[test]
fn only_unacknowledged_messages_are_handed_in_again() {
    for flags in CLOCK_FLAGS {
        for (point, duplicate_count) in [("at-prompt", 0), ("after-submit", 1)] {
            let workspace = create_crash_workspace(CORRECT_SENDER, &["", &format!("'crash:{point}'"), ""]);
            let summary =
                run_sender_script(&workspace, &format!("{flags} --log a.jsonl")).assert_exit_code(0).parse_json();
            assert_eq!((&summary["sent"], &summary["duplicates"]), (&json!(3), &json!(duplicate_count)));
            assert_eq!(list_queued_numbers(&workspace, "a.jsonl"), [1, 2, 3, 2, 3]);
            assert_eq!(summary["properties"]["no-loss"], "not-checked");
        }
    }
}

#[test]
fn a_queued_message_must_get_a_verdict_from_the_restarted_program() {
    let send = "send() { claim $id queued; submit $1; }; each";
    for flags in CLOCK_FLAGS {
        let recovering =
            create_crash_workspace(&format!("is_restart && submit 1 && claim 1 sent; {send}"), &["'crash:at-prompt'"]);
        assert_eq!(
            run_sender_script(&recovering, flags).assert_exit_code(0).parse_json()["properties"]["no-loss"],
            "pass"
        );
        let summary = run_sender_script(&create_crash_workspace(send, &["'crash:at-prompt'"]), flags).parse_json();
        assert_eq!(get_failed_properties(&summary), ["no-loss"]);
    }
}

#[test]
fn a_program_that_does_not_come_back_fails_with_its_output() {
    let script = format!("is_restart && {{ echo 'stale lock file' >&2; exit 3; }}; {CORRECT_SENDER}; sleep 5");
    for flags in CLOCK_FLAGS {
        // After the second crash, no verdict is missing.
        for fault in ["'crash:at-prompt'", "'crash:after-result'"] {
            let output = run_sender_script(&create_crash_workspace(&script, &[fault]), flags).assert_exit_code(1);
            output
                .assert_contains("after a crash and a restart, `sh` exited with status 3")
                .assert_contains("stale lock file");
        }
    }
}

#[test]
fn a_crash_kills_descendants_and_spares_an_exempt_process() {
    // Each helper holds a lock for as long as it lives.
    let script = format!(
        r#"if is_restart; then flock -n killed.lock true && ! flock -n spared.lock true || exit 9
        else (setsid flock killed.lock sleep 1000 &); while flock -n killed.lock true; do sleep 0.05; done; fi
        {CORRECT_SENDER}"#
    );
    let target = r#"
        [[process]]
        run = ["flock", "spared.lock", "sh", "-c", "echo database started; sleep 1000"]
        ready = [{ output = "started" }]
        restart = false
        [[process]]
        run = ["sh", "{here}/sender.sh"]
    "#;
    for flags in CLOCK_FLAGS {
        let workspace = create_crash_workspace(&script, &["'crash:at-prompt'"]);
        workspace.write_file("target.toml", target);
        workspace.run_json(&format!("run --scenario case.toml --target target.toml --log a.jsonl {flags}"));
        assert_eq!(workspace.read_events("a.jsonl", "restarted").len(), 1);
        assert_eq!(
            workspace
                .read_events("a.jsonl", "output")
                .iter()
                .filter(|event| event["text"] == "database started")
                .count(),
            1
        );
    }
}

#[cfg(virtual_time)]
#[test]
fn a_target_has_queued_a_message_once_its_submit_steps_have_succeeded() {
    let target = "folders = ['spool']\n[[process]]\nrun = ['sh', '{here}/sender.sh']\n\
        [[submit]]\nfile = 'spool/{id}'\ncontent = ''\n[verdict]\nsent = { output = '^sent {id}$' }";
    for (steps, expected_properties) in [("submit $id; rm $file", &[][..]), ("rm $file; submit $id", &["no-loss"])] {
        let script = format!(
            "while sleep 10; do for file in spool/*; do id=${{file#*/}}; [ -e $file ] && {{ {steps}; echo sent $id; }}; done; done"
        );
        let workspace = create_crash_workspace(&script, &["'crash:at-prompt'", ""]);
        workspace.write_file("target.toml", target);
        let command =
            "--json run --scenario case.toml --target target.toml --observe-for 1s --deadline 1m --log a.jsonl";
        assert_eq!(get_failed_properties(&workspace.run_command(command).parse_json()), expected_properties);
        assert_eq!(list_queued_numbers(&workspace, "a.jsonl"), [1, 2]);
    }
}

#[cfg(virtual_time)]
#[test]
fn a_run_with_crashes_is_reproducible() {
    let workspace =
        create_crash_workspace(CORRECT_SENDER, &["'crash:after-result'", "'crash:after-submit', 'crash:at-prompt'"]);
    let digest = run_sender_script(&workspace, "--log a.jsonl").assert_exit_code(0).parse_json()["digest"].clone();
    assert_eq!(workspace.read_events("a.jsonl", "killed").len(), 3);
    assert_eq!(run_sender_script(&workspace, "").parse_json()["digest"], digest);
}
