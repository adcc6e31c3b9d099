//! The daemon under a service manager.

use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use super::DaemonProcess;
use crate::modem::{Action, Script, TransportKind};
use crate::support::{CommandOutput, TempWorkspace};

#[test]
fn daemon_reports_readiness_and_sends_heartbeats_during_a_long_send() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().with_submission_actions([vec![]]).start(TransportKind::Pty);
    let manager = UnixDatagram::bind(workspace.get_path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let wait_for_message = |prefix: &str| {
        let mut message = [0; 1024];
        while !manager.recv(&mut message).map(|size| message[..size].starts_with(prefix.as_bytes())).unwrap() {}
    };
    let mut command = workspace.make_gsmrig_command(&format!("daemon {}", modem.format_flags()));
    command
        .env("NOTIFY_SOCKET", workspace.get_path("notify"))
        .env("WATCHDOG_USEC", "200000")
        .env_remove("WATCHDOG_PID");
    let daemon = DaemonProcess::spawn(&workspace, &mut command);
    wait_for_message("READY=1");
    while modem.get_state().submissions.is_empty() {
        wait_for_message("WATCHDOG=1");
    }
    (0..12).for_each(|_| wait_for_message("WATCHDOG=1"));
    assert_eq!(modem.get_state().submissions.len(), 1);

    modem.queue_actions([Action::Accept, Action::Confirm]);
    wait_for_message("STATUS=idle");
    wait_for_message("WATCHDOG=1");
    daemon.send_signal(Signal::HUP);
    wait_for_message("RELOADING=1");
    wait_for_message("READY=1");
    daemon.send_signal(Signal::TERM);
    wait_for_message("STOPPING=1");
    daemon.wait_for_exit().assert_exit_code(0);
}

#[test]
fn full_notification_socket_does_not_block_runs() {
    let workspace = TempWorkspace::new();
    let _manager = UnixDatagram::bind(workspace.get_path("notify")).unwrap();
    let mut command = workspace.make_gsmrig_command("daemon --runs 600 --messages 1");
    CommandOutput::from(command.env("NOTIFY_SOCKET", workspace.get_path("notify")).output().unwrap())
        .assert_exit_code(0);
}

#[test]
#[ignore = "needs systemd"]
fn unit_passes_systemd_verification_and_security_analysis() {
    let run_systemd_analyze = |arguments: &[&str]| {
        let unit = concat!(env!("CARGO_MANIFEST_DIR"), "/rig/gsmrig.service");
        CommandOutput::from(Command::new("systemd-analyze").args(arguments).arg(unit).output().unwrap())
            .assert_exit_code(0)
    };
    let verified = run_systemd_analyze(&["verify"]);
    assert!(!verified.stderr.contains("gsmrig"), "{verified:?}");
    let workspace = TempWorkspace::new();
    let read_rig_file = |name| std::fs::read(format!("{}/rig/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    workspace.write_file("gsmrig.service", read_rig_file("gsmrig.service"));
    workspace.write_file("gsmrig.service.d/power-cycle.conf", read_rig_file("power-cycle.conf"));
    let mut verify_drop_in = workspace.make_command("systemd-analyze");
    let output =
        CommandOutput::from(verify_drop_in.args(["verify", "./gsmrig.service"]).output().unwrap()).assert_exit_code(0);
    assert!(!output.stderr.contains("gsmrig"), "{output:?}");
    run_systemd_analyze(&["security", "--offline=true", "--threshold=20"]);
}
