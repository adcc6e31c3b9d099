//! Runs `gsmrig serve`, and exchanges literal AT commands with it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use gsmrig::pdu::{Alphabet, Concat, Submit, UserData};
use regex_lite::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{ChildGuard, CommandOutput, TempWorkspace, WAIT_TIMEOUT, send_signal, wait_until};

pub const RECIPIENT: &str = "+447700900123";
pub const OK: &str = "|OK|";
pub const ERROR: &str = "|ERROR|";
pub const PROMPT: &str = "|> ";
pub const SENT: &str = "|+CMGS: #||OK|";
/// A profile without delays or faults, for more tables to follow.
pub const INSTANT_PROFILE: &str = "[send]\nlatency = \"0s\"\n[delivery]\ndelay = \"0s\"\n";

pub struct ServeProcess {
    process: ChildGuard,
    pub workspace: TempWorkspace,
    pub address: String,
}

impl ServeProcess {
    /// Serves on a Unix socket, with `tables` appended to `INSTANT_PROFILE`.
    pub fn start_with_profile(tables: &str, flags: &str) -> ServeProcess {
        let workspace = TempWorkspace::new();
        workspace.write_file("profile.toml", format!("{INSTANT_PROFILE}{tables}"));
        ServeProcess::start(workspace, &format!("--unix modem --profile profile.toml --seed 1 {flags}"))
    }

    /// The log is `log.jsonl`.
    pub fn start(workspace: TempWorkspace, flags: &str) -> ServeProcess {
        let mut command = workspace.make_gsmrig_command(&format!("serve --json --log log.jsonl {flags}"));
        let [stdout, stderr] = ["out", "err"].map(|name| File::create(workspace.get_path(name)).unwrap());
        let process = ChildGuard(command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn().unwrap());
        let mut served = ServeProcess { process, workspace, address: String::new() };
        served.address = served.wait_for_output("serving ").trim_start_matches("serving").trim().to_owned();
        served
    }

    /// Waits for a line of standard error that contains `text`.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) -> String {
        self.wait_for_nth_output(text, 0)
    }

    #[track_caller]
    pub fn wait_for_nth_output(&self, text: &str, index: usize) -> String {
        wait_until(text, || {
            let stderr = self.workspace.read_file("err");
            assert!(!stderr.contains("error: ") && !stderr.contains("panicked"), "{stderr}");
            let lines = stderr.split_inclusive('\n').filter(|line| line.contains(text) && line.ends_with('\n'));
            lines.map(|line| line.trim().to_owned()).nth(index)
        })
    }

    pub fn write_stdin(&mut self, lines: impl AsRef<[u8]>) {
        self.process.0.stdin.as_mut().unwrap().write_all(lines.as_ref()).unwrap();
    }

    pub fn close_input(&mut self) {
        self.process.0.stdin = None;
    }

    /// Reads `/proc/<pid>/<name>` of the server process.
    pub fn read_proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.process.0.id())).unwrap()
    }

    pub fn connect(&self) -> Client {
        let path = self.workspace.get_path(&self.address);
        Client::from_descriptor(match self.address.strip_prefix("tcp://") {
            Some(address) => TcpStream::connect(address).unwrap().into(),
            None if path.is_symlink() => {
                rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap()
            }
            None => UnixStream::connect(path).unwrap().into(),
        })
    }

    /// Connects a client, disables echo and enables numeric error codes.
    pub fn connect_configured(&self) -> Client {
        let mut client = self.connect();
        client.send_command("ATE0+CMEE=1\r", "~|OK|");
        client
    }

    /// Connects to the socket of `--control control`.
    pub fn connect_control(&self) -> ControlClient {
        let stream = UnixStream::connect(self.workspace.get_path("control")).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        ControlClient { stream: BufReader::new(stream) }
    }

    pub fn stop(&mut self) -> CommandOutput {
        self.stop_with_signal(Signal::INT)
    }

    pub fn stop_with_signal(&mut self, signal: Signal) -> CommandOutput {
        send_signal(&self.process.0, signal);
        let code = wait_until("the server to exit", || self.process.0.try_wait().unwrap()).code();
        CommandOutput { code, stdout: self.workspace.read_file("out"), stderr: self.workspace.read_file("err") }
    }
}

pub struct ControlClient {
    pub stream: BufReader<UnixStream>,
}

impl ControlClient {
    /// Returns the response, which must report success.
    #[track_caller]
    pub fn send_request(&mut self, request: &str) -> Value {
        let response = self.exchange_line(request);
        assert_eq!(response["ok"], true, "{response}");
        response
    }

    pub fn exchange_line(&mut self, request: &str) -> Value {
        self.stream.get_mut().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.stream.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

/// A connection to the served modem. Its strings are Latin-1, so each character is one byte.
pub struct Client {
    pub line: File,
    unread: String,
}

impl Client {
    pub fn from_descriptor(line: OwnedFd) -> Client {
        Client { line: line.into(), unread: String::new() }
    }

    pub fn write(&mut self, text: &str) {
        self.line.write_all(&encoding_rs::mem::encode_latin1_lossy(text)).unwrap();
    }

    /// Consumes and returns the next bytes. They must match `expected`, where `|` is CR LF, `#` a number and `~` any text.
    #[track_caller]
    pub fn expect_response(&mut self, expected: &str) -> String {
        let convert_to_pattern = |c: char| match c {
            '|' => "\r\n".to_owned(),
            '#' => r"\d+".to_owned(),
            '~' => ".*?".to_owned(),
            _ => regex_lite::escape(&c.to_string()),
        };
        let pattern =
            Regex::new(&format!("(?s)^{}", expected.chars().map(convert_to_pattern).collect::<String>())).unwrap();
        loop {
            if let Some(end) = pattern.find(&self.unread).map(|found| found.end()) {
                return self.unread.drain(..end).collect();
            }
            assert!(self.read() > 0, "expected {expected:?}, but got {:?}", self.unread);
        }
    }

    /// Returns 0 at the end of input or after the timeout.
    pub fn read(&mut self) -> usize {
        let mut chunk = [0; 4096];
        let timeout = Timespec::try_from(WAIT_TIMEOUT).unwrap();
        let is_ready = poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Some(&timeout)) == Ok(1);
        let count = if is_ready { self.line.read(&mut chunk).unwrap_or(0) } else { 0 };
        self.unread += &encoding_rs::mem::decode_latin1(&chunk[..count]);
        count
    }

    #[track_caller]
    pub fn send_command(&mut self, request: &str, expected: &str) -> String {
        self.write(request);
        self.expect_response(expected)
    }

    #[track_caller]
    pub fn send_commands(&mut self, exchanges: &[(&str, &str)]) {
        for (request, expected) in exchanges {
            self.send_command(request, expected);
        }
    }

    #[track_caller]
    pub fn submit_pdu(&mut self, (command, body): &(String, String), expected: &str) -> String {
        self.send_command(command, PROMPT);
        self.send_command(body, expected)
    }

    #[track_caller]
    pub fn send_text(&mut self, text: &str, expected: &str) -> String {
        self.submit_pdu(&encode_submission(text, None, |_| {}), expected)
    }
}

/// Returns the `AT+CMGS` command and the body for `text`. `part` is the reference, sequence number and total.
pub fn encode_submission(
    text: &str,
    part: Option<(u16, u8, u8)>,
    change: impl FnOnce(&mut Submit),
) -> (String, String) {
    let concat = part.map(|(reference, sequence, total)| Concat { reference, total, sequence, wide: false });
    let mut submit = Submit::new(RECIPIENT.parse().unwrap(), UserData::text(text, Alphabet::Gsm7, concat).unwrap());
    let mut hex = Vec::new();
    change(&mut submit);
    (format!("AT+CMGS={}\r", submit.write_hex(&mut hex)), String::from_utf8(hex).unwrap() + "\x1a")
}
