//! A physical board, played by a thread on two pseudo-terminals.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::thread;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;

use super::*;
use crate::support::wait_until;

const TARGET: &str = r"[verdict]
queued = { output = '^QUEUED (?<id>\d+) (?<text>.*)' }
sent = { output = '^SENT (?<id>\d+)' }
failed = { output = '^FAILED (?<id>\d+)' }";

/// Returns the master side, the slave side, which keeps the master usable, and the slave's path.
fn open_terminal() -> (File, File, String) {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let path = ptsname(&master, []).unwrap().into_string().unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    (master.into(), rustix::fs::open(&path, flags, rustix::fs::Mode::empty()).unwrap().into(), path)
}

/// Writes `request`, and returns whether its final result is `OK`.
fn exchange_request(uart: &mut BufReader<&File>, request: &str) -> io::Result<bool> {
    uart.get_mut().write_all(request.as_bytes())?;
    let mut response = String::new();
    while !response.contains("OK") && !response.contains("ERROR") {
        uart.read_line(&mut response)?;
    }
    Ok(response.contains("OK"))
}

/// Sends three alarms, and resets in the middle of a line before the second.
fn run_firmware(uart: &File, mut console: &File, ignores_errors: bool) -> io::Result<()> {
    let mut uart = BufReader::new(uart);
    console.write_all(b"\xff\x00\xfe\r\nalarm board v1\r\n")?;
    exchange_request(&mut uart, "ATE0+CMGF=1\r\n")?;
    for number in 1..=3 {
        if number == 2 {
            console.write_all(b"QUEUED 2 zo\x00\xf8alarm board v1\r\n")?;
        }
        console.write_all(format!("QUEUED {number} zone {number}\r\n").as_bytes())?;
        uart.get_mut().write_all(b"AT+CMGS=\"+447700900123\"\r\n")?;
        uart.skip_until(b'>')?;
        let is_sent = exchange_request(&mut uart, &format!("zone {number}\x1a"))? || ignores_errors;
        console.write_all(format!("{} {number}\r\n", if is_sent { "SENT" } else { "FAILED" }).as_bytes())?;
    }
    Ok(())
}

fn run_board(ignores_errors: bool) -> CommandOutput {
    let workspace = create_workspace("", &["", "'cms:42'", ""]);
    workspace.write_file("board.toml", TARGET);
    let (uart, _uart_slave, uart_path) = open_terminal();
    let (console, console_slave, console_path) = open_terminal();
    let flags = format!("--serial {uart_path} --console {console_path} --serial-baud 9600");
    let firmware = thread::spawn(move || {
        // The console is opened last, and its echo ends then.
        let is_raw = || !tcgetattr(&console_slave).unwrap().local_modes.contains(LocalModes::ECHO);
        wait_until("the console to be opened", || is_raw().then_some(()));
        run_firmware(&uart, &console, ignores_errors).unwrap();
        [uart, console, console_slave]
    });
    let output = workspace.run_command(&format!("run --json --scenario case.toml --target board.toml {flags}"));
    assert!(firmware.is_finished(), "{output:?}");
    firmware.join().unwrap();
    output
}

#[test]
fn a_correct_board_passes() {
    let summary = run_board(false).assert_exit_code(0).parse_json();
    assert_eq!(json!([summary["sent"], summary["unreachable"], summary["clock"]]), json!([2, 1, "wall"]));
}

#[test]
fn a_board_that_ignores_an_error_fails() {
    let summary = run_board(true).assert_exit_code(1).parse_json();
    assert_eq!(get_failed_properties(&summary), ["no-false-sent"]);
    assert_eq!(summary["violations"][0]["message"], 2);
}

#[test]
fn invalid_board_flags_are_rejected() {
    let workspace = TempWorkspace::new();
    workspace.write_file("board.toml", TARGET);
    workspace.write_file("program.toml", "[[process]]\nrun = ['sh']");
    for (flags, cause) in [
        ("--target board.toml", "starts no program"),
        ("--target board.toml --serial a", "--console"),
        ("--serial a --console b", "--target"),
        ("--target program.toml --serial a --console b", "needs `queued`"),
        ("--target board.toml --serial a --console a", "different devices"),
        ("--target board.toml --serial a --console b --clock virtual", "cannot be used with a board"),
        ("--target board.toml --serial a --console b --speed 2", "cannot be used with"),
    ] {
        workspace.run_command(&format!("run {flags}")).assert_exit_code(2).assert_contains(cause);
    }
    workspace
        .run_command("run --target board.toml --serial missing --console b")
        .assert_exit_code(3)
        .assert_contains("missing");
}
