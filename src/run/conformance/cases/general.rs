//! 27.007: identity, error modes, the SIM and the network.

use super::{
    ConformanceTest, ModemUnderTest, TestFailure, includes_value, read_supported_values, read_value, skip_test,
};
use crate::protocol::at::{Cause, Line};
use crate::run::conformance::response::Response;

/// The privacy filter of a real port replaces a long number with this placeholder.
const REDACTED_NUMBER: &str = "<id:[a-z]+>";
/// Matches a name that is safe to write in a command.
const CHARACTER_SET: &str = r#""[A-Za-z][A-Za-z0-9_-]*"|"8859-[A-Z0-9]+""#;

pub const TESTS: &[ConformanceTest] = &[
    ConformanceTest {
        name: "manufacturer",
        standard: "27.007 5.1",
        expected: "some text, and OK",
        prerequisites: &[],
        run: |modem| require_identification(modem, "+CGMI", ".+"),
    },
    ConformanceTest {
        name: "model",
        standard: "27.007 5.2",
        expected: "some text, and OK",
        prerequisites: &[],
        run: |modem| require_identification(modem, "+CGMM", ".+"),
    },
    ConformanceTest {
        name: "revision",
        standard: "27.007 5.3",
        expected: "some text, and OK",
        prerequisites: &[],
        run: |modem| require_identification(modem, "+CGMR", ".+"),
    },
    ConformanceTest {
        name: "serial-number",
        standard: "27.007 5.4",
        expected: "the IMEI, and OK",
        prerequisites: &[],
        run: |modem| require_identification(modem, "+CGSN", &format!(r#""?(\d{{14,17}}|{REDACTED_NUMBER})"?"#)),
    },
    ConformanceTest {
        name: "character-set",
        standard: "27.007 5.5",
        expected: "the name of the character set in use, in quotes",
        prerequisites: &[],
        run: |modem| read_value(modem, "+CSCS", r#""[^"]+""#).map(drop),
    },
    ConformanceTest {
        name: "error-mode",
        standard: "27.007 9.1",
        expected: "+CMEE to take 0 and 1, and to show each",
        prerequisites: &[],
        run: |modem| {
            [0, 1].into_iter().try_for_each(|mode| {
                set_error_mode(modem, mode)?;
                read_value(modem, "+CMEE", &mode.to_string()).map(drop)
            })
        },
    },
    ConformanceTest {
        name: "errors-plain",
        standard: "27.007 9.1",
        expected: "ERROR in place of +CME ERROR under +CMEE=0",
        prerequisites: &["character-set", "error-mode"],
        run: |modem| {
            let response = trigger_error(modem, 0)?;
            response.require_condition(!response.contains("+CME ERROR"))
        },
    },
    ConformanceTest {
        name: "errors-numeric",
        standard: "27.007 9.1",
        expected: "+CME ERROR with a number under +CMEE=1",
        prerequisites: &["character-set", "error-mode"],
        run: |modem| require_error_cause(modem, 1, |first| first.is_ascii_digit()),
    },
    ConformanceTest {
        name: "errors-verbose",
        standard: "27.007 9.1",
        expected: "+CME ERROR with words under +CMEE=2, where that mode is offered",
        prerequisites: &["character-set", "error-mode"],
        run: |modem| match includes_value(&read_supported_values(modem, "+CMEE", r"\(.*\)")?, 2) {
            true => require_error_cause(modem, 2, |first| first.is_ascii_alphabetic()),
            false => skip_test("the modem does not offer +CMEE=2, which is optional"),
        },
    },
    ConformanceTest {
        name: "sim-state",
        standard: "27.007 8.3",
        expected: "+CPIN: READY, and OK",
        prerequisites: &[],
        run: |modem| read_value(modem, "+CPIN", "READY").map(drop),
    },
    ConformanceTest {
        name: "subscriber-identity",
        standard: "27.007 5.6",
        expected: "the IMSI, and OK",
        prerequisites: &[],
        run: |modem| require_identification(modem, "+CIMI", &format!(r#""?(\d{{6,15}}|{REDACTED_NUMBER})"?"#)),
    },
    ConformanceTest {
        name: "functionality",
        standard: "27.007 8.2",
        expected: "+CFUN: <level>",
        prerequisites: &[],
        run: |modem| read_value(modem, "+CFUN", r"\d+(,\d+)?").map(drop),
    },
    ConformanceTest {
        name: "registration",
        standard: "27.007 7.2",
        expected: "+CREG: <n>,<status>, with any area and cell in quotes",
        prerequisites: &[],
        run: |modem| read_registration_mode(modem).map(drop),
    },
    ConformanceTest {
        name: "registration-notices",
        standard: "27.007 7.2",
        expected: "+CREG? to show the <n> that was set",
        prerequisites: &["registration"],
        run: |modem| {
            let original = read_registration_mode(modem)?;
            let other = u8::from(original == '0');
            modem.change_setting(&format!("AT+CREG={other}"), &format!("AT+CREG={original}")).require_ok()?;
            read_value(modem, "+CREG", &format!(r"{other},\d+(,.*)?")).map(drop)
        },
    },
    ConformanceTest {
        name: "operator",
        standard: "27.007 7.3",
        expected: r#"+COPS: <mode>[,<format>,"<operator>"[,<technology>]]"#,
        prerequisites: &[],
        run: |modem| read_value(modem, "+COPS", r#"[0-4](,[0-2],"[^"]*"(,\d+)?)?"#).map(drop),
    },
    ConformanceTest {
        name: "signal",
        standard: "27.007 8.5",
        expected: "+CSQ: <0 to 31, or 99>,<0 to 7, or 99>",
        prerequisites: &[],
        run: |modem| modem.run_command("AT+CSQ").require_value("+CSQ", r"([012]?\d|3[01]|99),(0?[0-7]|99)").map(drop),
    },
];

/// Requires one line of text, which some vendors prefix with the command's name.
fn require_identification(modem: &mut ModemUnderTest<'_>, name: &str, pattern: &str) -> Result<(), TestFailure> {
    let response = modem.run_command(&format!("AT{name}"));
    // A model such as `ATM-1` looks like an echo.
    let resembles_echo = response.get_lines().any(|line| matches!(line, Line::Echo(text) if !text.starts_with(b"AT+")));
    response.require_condition(
        response.is_ok()
            && (response.find_text(pattern).or(response.find_value(name, pattern)).is_some() || resembles_echo),
    )
}

fn read_registration_mode(modem: &mut ModemUnderTest<'_>) -> Result<char, TestFailure> {
    let value = read_value(modem, "+CREG", r#"[0-3],\d\d?(,("[^"]*")?,("[^"]*")?(,\d*)*)?"#)?;
    Ok(value.chars().next().unwrap_or('0'))
}

fn set_error_mode(modem: &mut ModemUnderTest<'_>, mode: u8) -> Result<(), TestFailure> {
    modem.change_setting(&format!("AT+CMEE={mode}"), "AT+CMEE=1").require_ok()
}

/// Selects a character set that does not exist, which accesses neither the SIM nor the network.
fn trigger_error(modem: &mut ModemUnderTest<'_>, mode: u8) -> Result<Response, TestFailure> {
    let Some(original) = modem.run_command("AT+CSCS?").find_value("+CSCS", CHARACTER_SET) else {
        return skip_test("the character set is reported in a form that cannot be restored");
    };
    set_error_mode(modem, mode)?;
    let response = modem.run_command("AT+CSCS=\"NONE\"");
    if response.get_error().is_none() {
        modem.restore_later(&format!("AT+CSCS={original}"));
    }
    response.require_condition(response.has_result())?;
    if response.is_ok() {
        skip_test("the modem accepts a nonexistent character set, so no harmless error can be provoked")
    } else {
        Ok(response)
    }
}

fn require_error_cause(
    modem: &mut ModemUnderTest<'_>,
    mode: u8,
    is_valid_first_char: fn(char) -> bool,
) -> Result<(), TestFailure> {
    let response = trigger_error(modem, mode)?;
    match String::from_utf8_lossy(&response.bytes).split_once("+CME ERROR:") {
        Some((_, cause)) => response.require_condition(cause.trim_start().starts_with(is_valid_first_char)),
        None => skip_test(match response.get_error() {
            Some(Cause::Cms(_)) => "the modem rejects a nonexistent character set with +CMS ERROR",
            _ => "the modem gives no cause for a nonexistent character set, which the standard allows",
        }),
    }
}
