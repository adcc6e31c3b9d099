//! V.250 command lines, echo and malformed input.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::create_pdu;
use crate::served::{ERROR, OK, SENT, ServeProcess};
use crate::support::TempWorkspace;

#[test]
fn command_lines_follow_v250() {
    ServeProcess::start_with_profile("", "").connect().send_commands(&[
        ("AT\r", "AT\r|OK|"),
        ("ate0\r", "ate0\r|OK|"),
        ("AT+CMEE=1;+CMGF?;+CSQ\r\n", "|+CMGF: 0||+CSQ: 20,0||OK|"),
        ("A/", "|+CMGF: 0||+CSQ: 20,0||OK|"),
        ("a/\r", "|+CMGF: 0||+CSQ: 20,0||OK|"),
        ("AT+CMGF=1;+NOPE;+CMGF=0\r", ERROR),
        ("AT + CMGX\x08F\0 ?\r", "|+CMGF: 1||OK|"),
        ("ATS3?S7=90S7?\r", "|013||090||OK|"),
        ("ATS3=10\r", ERROR),
        ("ATS7=256\r", ERROR),
        ("ATE2\r", ERROR),
        ("hello\rxyzAT\r", OK),
        (&format!("{}\r{}AT+CMGF?\r", "x".repeat(5000), "y".repeat(5000)), "|+CMGF: 1||OK|"),
        ("A\rT\raT\rA", ""),
        ("T+CMGF?\rA/A/", "|+CMGF: 1||OK||+CMGF: 1||OK||+CMGF: 1||OK|"),
        (&format!("AT{}\r", "E0".repeat(512)), OK),
        (&format!("AT{}\r", "E0".repeat(513)), ERROR),
        (&format!("AT{}\r", "E0".repeat(5000)), ERROR),
        ("ATV0\r", "0\r"),
        ("AT+CSQ\r", "+CSQ: 20,0|0\r"),
        ("AT+NOPE\r", "4\r"),
        ("ATV1Q1\rAT+NOPE\rAT+CSQ\r", "|+CSQ: 20,0|"),
        ("ATQ0\r", OK),
        ("ATZ\r", OK),
        ("ATE0&W\r", "ATE0&W\r|OK|"),
        ("ATZ\r", OK),
        ("AT&F\r", OK),
        ("AT+CMGF?\r", "AT+CMGF?\r|+CMGF: 0||OK|"),
    ]);
}

#[test]
fn echo_includes_the_body_and_its_terminator() {
    let (command, body) = create_pdu();
    let prompt = format!("{command}|> ");
    ServeProcess::start_with_profile("", "").connect().send_commands(&[
        (&command, &prompt),
        (&body, &format!("{body}{SENT}")),
        (&command, &prompt),
        ("00\x1b", "00\x1b|OK|"),
    ]);
}

#[test]
fn random_input_never_crashes_the_modem() {
    const TOKENS: &str = "AT \rAT \rAT \rAT \r A/ +CMGS= +CMGW= +CMSS= +CMGR= +CMGL= +CMGD= +CMGF= +CNMI= +CNMA= +CSMP= +CSCS= +CSDH= \
        +CSCA= +CPMS= +CSMS= +CPIN= +COPS= +IFC= +CMMS S3 S7= &W Z V0 Q1 E 0 1 1 2 4 8 81 255 99999999999 , , ; ? \" \"123\" \"UCS2\" \
        \"HEX\" \"ALL\" \"+447700900123\" 0041 050003 FF \x1a \x1a \x1b \x08 \n \rAT+CMGF=1;+CMGW=\"1\"\r \rAT+CMGL=\"ALL\"\r";
    let tokens: Vec<_> = TOKENS.split(' ').collect();
    for seed in 0..4 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut served = ServeProcess::start_with_profile("", "--allow protocol");
        let mut stream = UnixStream::connect(served.workspace.get_path("modem")).unwrap();
        for _ in 0..60_000 {
            let bits = rng.next_u32();
            let token =
                if bits % 40 == 0 { &bits.to_be_bytes()[..3] } else { tokens[bits as usize % tokens.len()].as_bytes() };
            stream.write_all(token).unwrap();
        }
        stream.shutdown(Shutdown::Both).unwrap();
        served.connect().send_command("\x1b\rAT&F+CGSN\r", "~|004400152020002||OK|");
        served.stop().assert_exit_code(0);
    }
    let mut served = ServeProcess::start(TempWorkspace::new(), "--unix modem --profile clean");
    served.connect().send_command("\u{ff}\0\u{7}?!\rAT\r", "\u{ff}\0\u{7}?!\rAT\r|OK|");
    served.stop().assert_exit_code(0);
}
