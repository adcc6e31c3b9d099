//! The logs and budget after `kill -9`, and their recovery by the next daemon.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::{DaemonProcess, list_logs, write_rig};
use crate::modem::{Action, Script, TransportKind, wait_millis};
use crate::support::TempWorkspace;

#[test]
fn the_send_in_flight_is_recorded_as_unknown_and_not_repeated() {
    // A power failure may also leave a partial line.
    for (mode, partial_line) in [("real", ""), ("real", "{\"event\":\"rx\",\"us\":1"), ("overlay", "\0\0\0")] {
        let workspace = TempWorkspace::new();
        let modem = Script::new().with_submission_actions([vec![Action::Accept]]).start(TransportKind::Pty);
        workspace.write_file("route.toml", format!("[route]\nmode = \"{mode}\"\n[send]\nlatency = \"1ms\""));
        write_rig(&workspace, &modem.port, "", "profiles = [\"route.toml\"]\nmessages = 2");
        let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --seed 1");
        modem.wait_until(|state| state.submissions.len() == 1);
        drop(daemon);
        let log = &list_logs(&workspace)[0];
        let truncated = workspace.read_file(log) + partial_line;
        workspace.write_file(log, &truncated);

        workspace
            .run_command("daemon --rig rig.toml --seed 1 --runs 1")
            .assert_exit_code(0)
            .assert_contains("message 1 was in flight");
        let recovered_log = workspace.read_file(log);
        assert!(
            recovered_log.starts_with(&truncated)
                && recovered_log.ends_with("\"message\":1,\"state\":\"unknown\",\"attempts\":1}\n")
        );
        let replayed = workspace.run_json(&format!("replay {log}"));
        assert_eq!([&replayed["unknown"], &replayed["skipped"], &replayed["real_submissions"]], [1, 1, 1]);
        assert_eq!(replayed["violations"].as_array().unwrap().len(), 0);
        workspace.run_command(&format!("report {log}")).assert_contains("1 unknown");

        workspace.run_json("daemon --rig rig.toml --seed 1 --runs 1");
        assert_eq!(workspace.read_file(log), recovered_log);
        assert_eq!(modem.get_state().list_accepted_texts().into_iter().collect::<HashSet<_>>().len(), 5);
    }
}

#[test]
fn a_hundred_kills_never_exceed_the_budget_or_lose_a_submission() {
    const PER_DAY: usize = 120;
    let modem = Script::new()
        .on_submission(|_| vec![Action::Accept, wait_millis(3), Action::Confirm])
        .start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    let mut rng = ChaCha8Rng::seed_from_u64(9);
    let daemon_settings = "profiles = [\"bench\", \"flaky\"]\nevery = \"0s\"\nmessages = 2\nkeep = \"50kB\"";
    write_rig(&workspace, &modem.port, &format!("per_day = {PER_DAY}"), daemon_settings);
    for kill_index in 0..100 {
        let earlier_count = modem.get_state().submissions.len();
        let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --alphabet ascii --length 40");
        // Every other kill waits for real sending, so that a busy machine does not end them all at the start.
        if kill_index % 2 == 1 {
            daemon.wait_until(|| {
                (modem.get_state().submissions.len() > earlier_count || daemon.read_output().contains("is spent"))
                    .then_some(())
            });
        }
        thread::sleep(Duration::from_micros(rng.next_u64() % 30_000));
        drop(daemon);
        // The next daemon would take a second to detect that the modem is still at its prompt.
        modem.lock_state().prompt = None;
    }
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --alphabet ascii --length 40");
    daemon.wait_for_output("no real sending", 1);
    daemon.stop().assert_exit_code(0);

    let mut billed_count = 0;
    let mut all_logs = String::new();
    let mut crash_count = 0;
    for log in list_logs(&workspace) {
        assert_eq!(workspace.run_json(&format!("replay {log}"))["replay"], "exact", "{log}");
        let text = workspace.read_file(&log);
        crash_count += text.matches("\"event\":\"crash\"").count();
        billed_count += text.matches("\"event\":\"billed\"").count();
        all_logs += &text;
    }
    let submissions = modem.get_state().submissions;
    assert!(crash_count >= 10 && submissions.len() >= PER_DAY / 2, "{crash_count} crashes, {} sent", submissions.len());
    assert!(
        submissions.len() <= billed_count && billed_count <= PER_DAY,
        "{} sent, {billed_count} billed",
        submissions.len()
    );
    assert_eq!(submissions.iter().map(|part| &part.text).collect::<HashSet<_>>().len(), submissions.len());
    for part in submissions {
        let mut hex = Vec::new();
        part.pdu.write_hex(&mut hex);
        assert!(all_logs.contains(str::from_utf8(&hex).unwrap()), "{part:?} is in no log");
    }
}
