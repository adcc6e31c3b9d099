//! 27.005: the message service, its modes, its stores and its indications. No stored message is read.

use super::{ConformanceTest, includes_value, read_supported_values, read_value, skip_test};

const CNMI_PATTERN: &str = r"[0-3],[0-3],[0-3],[0-2],[01]";

pub const TESTS: &[ConformanceTest] = &[
    ConformanceTest {
        name: "message-service",
        standard: "27.005 3.2.1",
        expected: "+CSMS: <service>,<receive>,1,<broadcast>, so that sending is supported",
        prerequisites: &[],
        run: |modem| read_value(modem, "+CSMS", r"\d+,[01],1,[01]").map(drop),
    },
    ConformanceTest {
        name: "pdu-mode-offered",
        standard: "27.005 3.2.3",
        expected: "0 in the list of +CMGF=?",
        prerequisites: &[],
        run: |modem| read_supported_values(modem, "+CMGF", r"\(0([,-]1)?\)").map(drop),
    },
    ConformanceTest {
        name: "mode-switch",
        standard: "27.005 3.2.3",
        expected: "text mode to be taken and shown, where it is offered, and PDU mode after it",
        prerequisites: &["read-command", "pdu-mode-offered"],
        run: |modem| {
            if !includes_value(&read_supported_values(modem, "+CMGF", ".*")?, 1) {
                return skip_test("the modem offers no text mode, which is optional");
            }
            ["1", "0"].into_iter().try_for_each(|mode| {
                modem.change_setting(&format!("AT+CMGF={mode}"), "AT+CMGF=0").require_ok()?;
                read_value(modem, "+CMGF", mode).map(drop)
            })
        },
    },
    ConformanceTest {
        name: "service-centre",
        standard: "27.005 3.3.1",
        expected: r#"+CSCA: "<number>",<type>"#,
        prerequisites: &[],
        run: |modem| read_value(modem, "+CSCA", r#""\+?[0-9A-Fa-f*#]*",\d{1,3}"#).map(drop),
    },
    ConformanceTest {
        name: "stores-offered",
        standard: "27.005 3.2.2",
        expected: "a list of stores each for reading, writing and arrivals",
        prerequisites: &[],
        run: |modem| {
            read_supported_values(modem, "+CPMS", r#"\("[^"]+"(,"[^"]+")*\)(,\("[^"]+"(,"[^"]+")*\)){2}"#).map(drop)
        },
    },
    ConformanceTest {
        name: "store-counts",
        standard: "27.005 3.2.2",
        expected: r#"+CPMS: "<store>",<used>,<total> for each store, with no more used than there are"#,
        prerequisites: &[],
        run: |modem| {
            let response = modem.run_command("AT+CPMS?");
            let value = response.require_value("+CPMS", r#""[^",]+",\d+,\d+(,"[^",]+",\d+,\d+){0,2}"#)?;
            let counts: Vec<u64> = value.split(',').filter_map(|field| field.parse().ok()).collect();
            response.require_condition(counts.chunks(2).all(<[u64]>::is_sorted))
        },
    },
    ConformanceTest {
        name: "store-selection",
        standard: "27.005 3.2.2",
        expected: "+CPMS: <used>,<total> for each store, when those in use are selected again",
        prerequisites: &["store-counts"],
        run: |modem| {
            let Some(original) = modem.run_command("AT+CPMS?").find_value("+CPMS", r#"("[A-Z_]+",\d+,\d+,?)+"#) else {
                return skip_test("the stores are named in a form that cannot be written in a command");
            };
            let names: Vec<&str> = original.split(',').filter(|field| field.starts_with('"')).collect();
            let response = modem.run_command(&format!("AT+CPMS={}", names.join(",")));
            response.require_value("+CPMS", r"\d+,\d+(,\d+,\d+){0,2}").map(drop)
        },
    },
    ConformanceTest {
        name: "notices-offered",
        standard: "27.005 3.4.1",
        expected: "five lists of values from +CNMI=?",
        prerequisites: &[],
        run: |modem| read_supported_values(modem, "+CNMI", r"\([0-9,-]+\)(,\([0-9,-]+\)){4}").map(drop),
    },
    ConformanceTest {
        name: "notices-shown",
        standard: "27.005 3.4.1",
        expected: "+CNMI: <mode>,<mt>,<bm>,<ds>,<bfr>, each in its range",
        prerequisites: &[],
        run: |modem| read_value(modem, "+CNMI", CNMI_PATTERN).map(drop),
    },
    ConformanceTest {
        name: "notices-set",
        standard: "27.005 3.4.1",
        expected: "+CNMI? to show the <mt> that was set",
        prerequisites: &["notices-shown"],
        run: |modem| {
            // Both values store inbound messages. The mode is unchanged, since a change would flush the modem's buffer.
            let original = read_value(modem, "+CNMI", CNMI_PATTERN)?;
            let requested = format!("{}{}{}", &original[..2], u8::from(&original[2..3] == "0"), &original[3..]);
            let response = modem.change_setting(&format!("AT+CNMI={requested}"), &format!("AT+CNMI={original}"));
            if response.get_error().is_some() {
                return skip_test(&format!(
                    "the modem rejects +CNMI={requested}, which the standard allows for any combination"
                ));
            }
            response.require_ok()?;
            read_value(modem, "+CNMI", &requested).map(drop)
        },
    },
];
