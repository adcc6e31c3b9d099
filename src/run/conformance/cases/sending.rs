//! 27.005: the prompt, ESC, and the two submissions that the last tests share.

use super::{ConformanceTest, ModemUnderTest, TestFailure, read_value};
use crate::base::time::Span;
use crate::config::scenario::Message;
use crate::protocol::at::{Cause, Line};
use crate::protocol::pdu::Address;
use crate::run::conformance::modem_under_test::{IDLE_TIME, SendResult};
use crate::run::conformance::response::Response;

const PROMPT_TIMEOUT: Span = Span::secs(15);
const ESCAPE_TIMEOUT: Span = Span::secs(1);
const INVALID_PDU: Cause = Cause::Cms(304);
/// In UCS-2 these fill the 140 octets of a part.
const FULL_PART_CHARACTERS: usize = 70;

/// The only messages that a check sends.
pub fn make_test_messages(to: Address) -> Vec<Message> {
    let full_part = format!("{:·<FULL_PART_CHARACTERS$}", "gsmrig check 2 of 2: a full part ✓ ");
    vec![Message::new(to, "gsmrig check 1 of 2".to_owned()), Message::new(to, full_part)]
}

pub const TESTS: &[ConformanceTest] = &[
    ConformanceTest {
        name: "prompt",
        standard: "27.005 4.3",
        expected: "a prompt after AT+CMGS=<length>, and no result before the body",
        prerequisites: &[],
        run: |modem| {
            let (prompt, _) = open_and_cancel_prompt(modem, "");
            modem.prompt_response = prompt.clone();
            prompt.require_condition(prompt.contains(">") && !prompt.has_result())
        },
    },
    ConformanceTest {
        name: "prompt-format",
        standard: "27.005 4.3",
        expected: r"\r\n, > and a space",
        prerequisites: &["prompt"],
        run: |modem| modem.prompt_response.require_condition(modem.prompt_response.contains("\r\n> ")),
    },
    ConformanceTest {
        name: "escape",
        standard: "27.005 4.3",
        expected: "ESC to end the prompt with no reference, and commands to work again",
        prerequisites: &["read-command", "prompt"],
        run: |modem| require_cancellation(modem, ""),
    },
    ConformanceTest {
        name: "escape-drops-body",
        standard: "27.005 4.3",
        expected: "ESC to drop what was typed at the prompt",
        prerequisites: &["escape"],
        // Too short to be a PDU, so that even a modem which sends on ESC has nothing to send.
        run: |modem| require_cancellation(modem, "00"),
    },
    ConformanceTest {
        name: "send-reference",
        standard: "27.005 4.3",
        expected: "+CMGS: <0 to 255>, or +CMS ERROR with a cause",
        prerequisites: &[],
        run: |modem| {
            let response = require_confirmation(modem, 0)?.response;
            let output = String::from_utf8_lossy(&response.bytes);
            let digits = output.rsplit_once("CMGS:").and_then(|(_, value)| value.split([',', '\r', '\n']).next());
            let is_out_of_range =
                digits.is_some_and(|digits| digits.trim().parse::<u32>().is_ok_and(|reference| reference > 255));
            response.require_condition(!is_out_of_range)
        },
    },
    ConformanceTest {
        name: "send-result",
        standard: "V.250 5.7.1",
        expected: "OK after the reference",
        prerequisites: &["send-reference"],
        run: |modem| require_confirmation(modem, 0)?.response.require_ok(),
    },
    ConformanceTest {
        name: "send-without-echo",
        standard: "27.005 4.3",
        expected: "no echo of the PDU after E0",
        prerequisites: &["echo-off", "send-reference"],
        run: |modem| {
            let SendResult { submit, response, .. } = require_confirmation(modem, 0)?;
            let mut hex = Vec::new();
            let length = submit.write_hex(&mut hex);
            match response.contains(&String::from_utf8_lossy(&hex[hex.len() - 2 * length..])) {
                true => Err(TestFailure::Fail(format!("{} echoed the PDU", response.command))),
                false => Ok(()),
            }
        },
    },
    ConformanceTest {
        name: "send-full-part",
        standard: "27.005 4.3",
        expected: "a reference for 140 octets of UCS-2, the most that a part holds",
        prerequisites: &["send-reference"],
        run: |modem| require_confirmation(modem, 1).map(drop),
    },
    ConformanceTest {
        name: "reference-advances",
        standard: "23.040 9.2.3.6",
        expected: "each reference to be one more than the last, and 0 after 255",
        prerequisites: &["send-full-part"],
        run: |modem| match (modem.send_message(0)?.result, modem.send_message(1)?.result) {
            (Ok(first), Ok(second)) if second != first.wrapping_add(1) => {
                Err(TestFailure::Fail(format!("+CMGS: {first}, and then +CMGS: {second}")))
            }
            _ => Ok(()),
        },
    },
];

/// Opens a prompt, writes `body` and cancels with ESC, which is not billed. Returns the responses to both writes.
pub fn open_and_cancel_prompt(modem: &mut ModemUnderTest<'_>, body: &str) -> (Response, Response) {
    let mut prompt = modem
        .exchange_bytes("AT+CMGS=20\r", PROMPT_TIMEOUT, |response| response.contains(">") || response.has_result());
    modem.read_until(&mut prompt, IDLE_TIME, Response::has_result);
    let input = if prompt.contains(">") { body } else { "" };
    let escape = modem.exchange_bytes(&format!("{input}\x1b"), ESCAPE_TIMEOUT, Response::has_result);
    // Without a result, the modem may have ignored ESC.
    modem.needs_setup |= prompt.contains(">") && !escape.has_result();
    (prompt, escape)
}

/// The standard does not specify which result follows ESC, if any.
fn require_cancellation(modem: &mut ModemUnderTest<'_>, body: &str) -> Result<(), TestFailure> {
    let (prompt, escape) = open_and_cancel_prompt(modem, body);
    prompt.require_condition(prompt.contains(">"))?;
    escape.require_condition(!escape.get_lines().any(|line| matches!(line, Line::Reference(_))))?;
    read_value(modem, "+CMGF", "0").map(drop)
}

/// An error with a code conforms to the standard, unless it declares the PDU invalid.
fn require_confirmation(modem: &mut ModemUnderTest<'_>, index: usize) -> Result<SendResult, TestFailure> {
    let send_result = modem.send_message(index)?;
    match send_result.result {
        Ok(_) => Ok(send_result),
        Err(cause @ (Cause::Cms(_) | Cause::Cme(_) | Cause::Withheld)) if cause != INVALID_PDU => {
            Err(TestFailure::Skip(format!("the message was refused ({})", cause.in_words())))
        }
        Err(cause) => {
            Err(TestFailure::Fail(format!("{}: {}", cause.in_words(), send_result.response.describe_response())))
        }
    }
}
