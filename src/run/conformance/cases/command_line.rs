//! V.250: command lines, echo, and the framing of responses.

use super::{ConformanceTest, ModemUnderTest, TestFailure, read_value};
use crate::run::conformance::modem_under_test::{IDLE_TIME, SHORT_TIMEOUT};
use crate::run::conformance::response::Response;

/// Every modem that can send responds to this query immediately, without accessing its SIM.
const QUERY: &str = "AT+CMGF?";

pub const TESTS: &[ConformanceTest] = &[
    ConformanceTest {
        name: "attention",
        standard: "V.250 5.6",
        expected: "OK to a line with no command",
        prerequisites: &[],
        run: |modem| modem.run_command("AT").require_ok(),
    },
    ConformanceTest {
        name: "read-command",
        standard: "V.250 5.4.4.3",
        expected: "+CMGF: 0 and OK, since PDU mode was set",
        prerequisites: &[],
        run: |modem| require_query_response(modem, QUERY),
    },
    ConformanceTest {
        name: "result-framing",
        standard: "V.250 5.7.1",
        expected: r"\r\nOK\r\n",
        prerequisites: &[],
        run: |modem| require_bytes(modem, "AT+CMGF=0", "\r\nOK\r\n"),
    },
    ConformanceTest {
        name: "information-framing",
        standard: "V.250 5.7.1",
        expected: r"\r\n+CMGF: 0\r\n before the result",
        prerequisites: &["read-command"],
        run: |modem| require_bytes(modem, QUERY, "\r\n+CMGF: 0\r\n"),
    },
    ConformanceTest {
        name: "lower-case",
        standard: "V.250 5.4.1",
        expected: "the same answer to a command in lower case",
        prerequisites: &["read-command"],
        run: |modem| require_query_response(modem, "at+cmgf?"),
    },
    ConformanceTest {
        name: "spaces",
        standard: "V.250 5.2.1",
        expected: "spaces around a command to be ignored",
        prerequisites: &["read-command"],
        run: |modem| require_query_response(modem, "AT +CMGF? "),
    },
    ConformanceTest {
        name: "stray-input",
        standard: "V.250 5.5",
        expected: "a line feed before the prefix to be ignored",
        prerequisites: &["read-command"],
        run: |modem| require_query_response(modem, "\nAT+CMGF?"),
    },
    ConformanceTest {
        name: "line-editing",
        standard: "V.250 5.2.2",
        expected: "a backspace to erase the character before it",
        prerequisites: &["read-command"],
        run: |modem| require_query_response(modem, "AT+CMGX\x08F?"),
    },
    ConformanceTest {
        name: "terminator",
        standard: "V.250 5.6",
        expected: "no result before the carriage return, and the answer after it",
        prerequisites: &["read-command"],
        run: |modem| {
            let before = modem.exchange_bytes(QUERY, IDLE_TIME, Response::has_result);
            let after = Response { command: format!("the carriage return after {QUERY}"), ..write_line_end(modem) };
            before.require_condition(!before.has_result())?;
            after.require_value("+CMGF", "0").map(drop)
        },
    },
    ConformanceTest {
        name: "repeat-line",
        standard: "V.250 5.2.4",
        expected: "A/ to run the last line again, with no carriage return",
        prerequisites: &["read-command"],
        run: |modem| {
            require_query_response(modem, QUERY)?;
            modem.exchange_bytes("A/", SHORT_TIMEOUT, Response::has_result).require_value("+CMGF", "0").map(drop)
        },
    },
    ConformanceTest {
        name: "unknown-command",
        standard: "V.250 5.4.3.1",
        expected: "ERROR, or +CME ERROR",
        prerequisites: &[],
        run: |modem| modem.run_command("AT+NOSUCH").require_error(),
    },
    ConformanceTest {
        name: "value-out-of-range",
        standard: "V.250 5.4.4.2",
        expected: "an error, and the setting unchanged",
        prerequisites: &["read-command"],
        run: |modem| require_rejection(modem, "AT+CMGF=7"),
    },
    ConformanceTest {
        name: "chain-after-basic",
        standard: "V.250 5.4.5.2",
        expected: "a command to follow a basic one with no separator",
        prerequisites: &["read-command"],
        run: |modem| require_query_response(modem, "ATE0+CMGF?"),
    },
    ConformanceTest {
        name: "chain-after-extended",
        standard: "V.250 5.4.5.1",
        expected: "both commands of a line to run, with one result",
        prerequisites: &["read-command"],
        run: |modem| {
            let mut response = modem.run_command("AT+CMGF=0;+CMGF?");
            modem.read_until(&mut response, IDLE_TIME, |_| false);
            response.require_value("+CMGF", "0").map(drop)
        },
    },
    ConformanceTest {
        name: "chain-stops-at-error",
        standard: "V.250 5.6",
        expected: "an error, and the rest of the line not run",
        prerequisites: &["unknown-command", "chain-after-extended"],
        run: |modem| require_rejection(modem, "AT+NOSUCH;+CMGF=1"),
    },
    ConformanceTest {
        name: "line-length",
        standard: "V.250 5.2.1",
        expected: "a line with a body of 40 characters to be accepted",
        prerequisites: &["chain-after-basic"],
        run: |modem| require_query_response(modem, &format!("AT{}+CMGF?", "E0".repeat(17))),
    },
    ConformanceTest {
        name: "s-parameters",
        standard: "V.250 5.3.2",
        expected: "013 for S3 and 010 for S4, in three digits",
        prerequisites: &[],
        run: |modem| require_bytes(modem, "ATS3?", "013\r\n").and_then(|()| require_bytes(modem, "ATS4?", "010\r\n")),
    },
    ConformanceTest {
        name: "echo-off",
        standard: "V.250 6.2.4",
        expected: "no echo after E0",
        prerequisites: &[],
        run: |modem| {
            modem.run_command("ATE0").require_ok()?;
            let response = modem.run_command(QUERY);
            response.require_condition(response.has_result() && !response.contains(QUERY))
        },
    },
    ConformanceTest {
        name: "echo-on",
        standard: "V.250 6.2.4",
        expected: "the command and its carriage return to come back after E1",
        prerequisites: &[],
        run: |modem| {
            modem.change_setting("ATE1", "ATE0").require_ok()?;
            require_bytes(modem, QUERY, "AT+CMGF?\r")
        },
    },
    ConformanceTest {
        name: "numeric-results",
        standard: "V.250 6.2.6",
        expected: r"0\r for OK and 4\r for ERROR after V0",
        prerequisites: &["read-command", "unknown-command"],
        run: |modem| {
            modem.change_setting("ATV0", "ATV1").require_ok()?;
            let success = modem.run_command(QUERY);
            success.require_condition(success.contains("\n0\r") && !success.contains("OK"))?;
            let failure = modem.run_command("AT+NOSUCH");
            failure.require_condition(
                failure.get_error().is_some_and(|_| failure.contains("4\r") || failure.contains("+CME")),
            )
        },
    },
    ConformanceTest {
        name: "quiet-mode",
        standard: "V.250 6.2.5",
        expected: "information but no result after Q1",
        prerequisites: &["read-command"],
        run: |modem| {
            modem.restore_later("ATQ0");
            let response = modem.exchange_bytes("ATQ1\r", IDLE_TIME, Response::has_result);
            response.require_condition(response.get_error().is_none())?;
            let mut response = modem
                .exchange_bytes("AT+CMGF?\r", SHORT_TIMEOUT, |response| response.find_value("+CMGF", "0").is_some());
            modem.read_until(&mut response, IDLE_TIME, Response::has_result);
            response.require_condition(response.find_value("+CMGF", "0").is_some() && !response.has_result())
        },
    },
];

/// Requires `line` to have the effect of `QUERY`.
fn require_query_response(modem: &mut ModemUnderTest<'_>, line: &str) -> Result<(), TestFailure> {
    modem
        .exchange_bytes(&format!("{line}\r"), SHORT_TIMEOUT, Response::has_result)
        .require_value("+CMGF", "0")
        .map(drop)
}

/// Requires `command` to succeed, with exactly `bytes` in its response.
fn require_bytes(modem: &mut ModemUnderTest<'_>, command: &str, bytes: &str) -> Result<(), TestFailure> {
    let response = modem.run_command(command);
    response.require_condition(response.is_ok() && response.contains(bytes))
}

/// Requires `line` to fail, and to leave the modem in PDU mode.
fn require_rejection(modem: &mut ModemUnderTest<'_>, line: &str) -> Result<(), TestFailure> {
    modem.change_setting(line, "AT+CMGF=0").require_error()?;
    read_value(modem, "+CMGF", "0").map(drop)
}

fn write_line_end(modem: &mut ModemUnderTest<'_>) -> Response {
    modem.exchange_bytes("\r", SHORT_TIMEOUT, Response::has_result)
}
