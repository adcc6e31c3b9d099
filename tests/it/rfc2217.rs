//! `rfc2217://` ports.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use rustix::termios::tcgetattr;

use crate::modem::{OWN_NUMBER, Script, TransportKind, accept_submission, write_output};
use crate::support::{ChildGuard, CommandOutput, TempWorkspace, wait_until};

const DO_COM_PORT: &[u8] = b"\xff\xfd\x2c";

/// Runs against a server that writes `greeting`, and confirms the baud rate as `actual_baud`. Returns its input too.
fn run_against_server(greeting: &'static [u8], actual_baud: u32) -> (CommandOutput, Vec<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let workspace = TempWorkspace::new();
    let port = format!("rfc2217://{}?ign_set_control&timeout=3", listener.local_addr().unwrap());
    workspace.write_file(
        "rig.toml",
        format!("[modem]\nport = {port:?}\nbaud = 9600\ndtr = false\nflow_control = 'hardware'"),
    );
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(greeting).unwrap();
        let mut input = Vec::new();
        let mut buffer = [0; 256];
        while let Ok(count @ 1..) = stream.read(&mut buffer) {
            input.extend_from_slice(&buffer[..count]);
            if input.ends_with(b"\x25\x80\xff\xf0") {
                stream.write_all(&[b"\xff\xfa\x2c\x65", &actual_baud.to_be_bytes()[..], b"\xff\xf0"].concat()).unwrap();
            }
        }
        input
    });
    (workspace.run_command(&format!("run --rig rig.toml --to {OWN_NUMBER}")), server.join().unwrap())
}

#[test]
fn line_settings_are_requested_and_a_refusal_is_a_bench_error() {
    let (output, input) = run_against_server(DO_COM_PORT, 115_200);
    output.assert_exit_code(3).assert_contains("was set to 115200 baud by its server, and not to 9600");
    // 8 data bits, no parity, 1 stop bit, hardware flow control, DTR off and 9600 baud.
    let commands: [&[u8]; 6] = [&[2, 8], &[3, 1], &[4, 1], &[5, 3], &[5, 9], &[1, 0, 0, 0x25, 0x80]];
    assert!(input.ends_with(&commands.map(|command| [b"\xff\xfa\x2c", command, b"\xff\xf0"].concat()).concat()));

    let (output, input) = run_against_server(b"\xff\xfe\x2c", 9600);
    output.assert_exit_code(3).assert_contains("does not accept RFC 2217");
    assert!(!input.contains(&b'A'));
    TempWorkspace::new().run_command("check --port rfc2217://localhost:1?baud=9600").assert_exit_code(2);
}

#[test]
#[ignore = "needs ser2net"]
fn ser2net_sets_the_baud_rate_and_passes_every_byte() {
    let noisy_result = [vec![write_output(b"\r\n\xff\xff\xfd\r\n")], accept_submission()].concat();
    let modem = Script::new().with_submission_actions([noisy_result]).with_split_output(1).start(TransportKind::Pty);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let workspace = TempWorkspace::new();
    let connection = format!(
        "connection: &bench\n  accepter: telnet(rfc2217),tcp,127.0.0.1,{port}\n  connector: serialdev,{},115200n81,local\n",
        modem.port
    );
    workspace.write_file("ser2net.yaml", connection);
    let _server = ChildGuard(
        workspace.make_command("ser2net").args(["-n", "-u", "-c", "ser2net.yaml", "-P", "pid"]).spawn().unwrap(),
    );
    let listening_address = format!("0100007F:{port:04X} 00000000:0000 0A");
    wait_until("ser2net", || {
        std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening_address).then_some(())
    });
    let rig = format!(
        "[modem]\nport = 'rfc2217://127.0.0.1:{port}'\nbaud = 9600\ndtr = true\n[guard]\nrecipients = [{OWN_NUMBER:?}]"
    );
    workspace.write_file("rig.toml", rig);
    let terminal = File::open(&modem.port).unwrap();
    let summary = thread::scope(|scope| {
        let run = scope.spawn(|| workspace.run_on_bench("--loopback --log a.jsonl", 0));
        modem.wait_until(|state| !state.commands.is_empty());
        // The run cannot end, and ser2net cannot restore the settings, while the modem is paused.
        let state = modem.lock_state();
        assert_eq!(tcgetattr(&terminal).unwrap().output_speed(), 9600);
        drop(state);
        run.join().unwrap()
    });
    assert_eq!(summary["delivery"]["delivered"], 3);
    let events = workspace.read_events("a.jsonl", "rx");
    assert!(events.iter().any(|event| event["bytes"].as_str().unwrap().contains("\u{ff}\u{ff}\u{fd}\r")));
}
