//! A minimal modem that responds immediately and measures its host's delays.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Instant;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

/// The responses that a host's initialization needs. Any other command gets `OK`.
const REPLIES: [(&str, &str); 9] = [
    ("AT+CMGS=", "\r\n> "),
    ("AT+CMGF?", "\r\n+CMGF: 0\r\n\r\nOK\r\n"),
    ("AT+CPIN?", "\r\n+CPIN: READY\r\n\r\nOK\r\n"),
    ("AT+CFUN?", "\r\n+CFUN: 1\r\n\r\nOK\r\n"),
    ("AT+CSCA?", "\r\n+CSCA: \"+447700900000\",145\r\n\r\nOK\r\n"),
    ("AT+CSCS=?", "\r\n+CSCS: (\"GSM\",\"UCS2\")\r\n\r\nOK\r\n"),
    ("AT+CPMS=?", "\r\n+CPMS: (\"SM\"),(\"SM\"),(\"SM\")\r\n\r\nOK\r\n"),
    ("AT+CLAC", "\r\nERROR\r\n"),
    ("AT+WIND", "\r\nERROR\r\n"),
];

/// Responds until the host disconnects. Returns the host's total delay in seconds for each submission.
pub fn run_reply_loop(mut stream: impl Read + Write) -> Vec<f64> {
    let mut input = Vec::new();
    let mut chunk = [0; 1024];
    let mut delays = Vec::new();
    let mut last_reply_time = Instant::now();
    let mut host_delay = 0.0;
    while let Ok(count @ 1..) = stream.read(&mut chunk) {
        input.extend_from_slice(&chunk[..count]);
        while let Some(end) = input.iter().position(|&byte| byte == b'\r' || byte == 0x1a) {
            host_delay += last_reply_time.elapsed().as_secs_f64();
            let entry = REPLIES.iter().find(|(command, _)| input.trim_ascii_start().starts_with(command.as_bytes()));
            let mut reply = entry.map_or("\r\nOK\r\n", |(_, reply)| reply);
            if input[end] == 0x1a {
                reply = "\r\n+CMGS: 42\r\n\r\nOK\r\n";
                delays.push(std::mem::take(&mut host_delay));
            }
            input.drain(..=end);
            last_reply_time = Instant::now();
            stream.write_all(reply.as_bytes()).unwrap();
        }
    }
    delays
}

pub fn open_raw_terminal(path: &Path) -> std::io::Result<File> {
    let terminal = File::options().read(true).write(true).open(path)?;
    let mut settings = tcgetattr(&terminal)?;
    settings.make_raw();
    tcsetattr(&terminal, OptionalActions::Now, &settings)?;
    Ok(terminal)
}

/// Runs the reply loop on a new pseudo-terminal, symlinked at `link`, until `host` returns.
pub fn serve_on_pty<T>(link: &Path, host: impl FnOnce() -> T) -> (T, Vec<f64>) {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    std::os::unix::fs::symlink(ptsname(&master, Vec::new()).unwrap().to_str().unwrap(), link).unwrap();
    let slave = open_raw_terminal(link).unwrap();
    let modem = std::thread::spawn(|| run_reply_loop(File::from(master)));
    let result = host();
    drop(slave);
    std::fs::remove_file(link).unwrap();
    (result, modem.join().unwrap())
}
