//! `[[modem.commands]]`, and the list of unknown commands that shows where an entry is needed.

use serde_json::json;

use crate::served::{ERROR, OK, ServeProcess};
use crate::support::TempWorkspace;

const ENTRIES: &str = r#"
[modem]
commands = [
    { match = '^AT\+CSQ$', response = ["+CSQ: 9,0"] },
    { match = '^\+VOLT\?$', response = "+VOLT: 1\n+VOLT: 2\nOK", delay = "1ms" },
    { match = '\+CGMI', response = ["+CME ERROR: 3"] },
    { match = '^AT\+SCAN', response = ["OK", "+SCAN: done"] },
    { match = '^ATVERSION$', response = ["7"] },
    { match = '^AT@', response = [] },
]
"#;

#[test]
fn entries_add_and_replace_commands() {
    ServeProcess::start_with_profile(ENTRIES, "").connect_configured().send_commands(&[
        ("at+csq\r", "|+CSQ: 9,0||OK|"),
        ("AT+CSQ=?\r", "|+CSQ: (0-31,99),(0-7,99)||OK|"),
        ("AT+CMGF=1;+VOLT?;+CSQ;+CMGF?\r", "|+VOLT: 1||+VOLT: 2||+CSQ: 9,0||+CMGF: 1||OK|"),
        ("AT+CMGF=0;+CGMI;+CMGF=1\r", "|+CME ERROR: 3|"),
        ("AT+SCAN=1\r", "|OK||+SCAN: done|"),
        ("ATVERSION\r", "|7||OK|"),
        ("AT@X\rAT+CMGF?\r", "|+CMGF: 0||OK|"),
        ("AT+VOLT\r", ERROR),
    ]);
}

#[test]
fn a_childs_entries_precede_its_parents() {
    let workspace = TempWorkspace::new();
    workspace.write_file("parent.toml", ENTRIES);
    workspace.write_file("child.toml", "extends = 'parent.toml'\n[[modem.commands]]\nmatch = 'CSQ'\nresponse = 'OK'\n");
    let served = ServeProcess::start(workspace, "--unix modem --profile child.toml");
    served.connect_configured().send_commands(&[("AT+CSQ\r", OK), ("ATVERSION\r", "|7||OK|")]);
}

#[test]
fn a_bad_entry_is_shown_at_its_location() {
    let workspace = TempWorkspace::new();
    for (entry, error) in [
        ("match = 'AT(CSQ'\nresponse = []", "bad.toml:2:9: `match` is not a valid regular expression"),
        ("match = '+CSQ'\nresponse = []", "bad.toml:2:9: `match` is not a valid regular expression"),
        ("match = '^AT+CSQ'\nresponse = []", "bad.toml:2:9: `+` repeats the `T`"),
        ("match = '(a{999}){999}'\nresponse = []", "bad.toml:2:9: `match` is not a valid regular expression"),
        ("match = ''\nresponse = []", "bad.toml:2:9: `match` is empty"),
        ("match = 'X'\nresponse = 5", "bad.toml:3:12: invalid type"),
        ("match = 'X'\nrespons = []", "did you mean `response`?"),
    ] {
        workspace.write_file("bad.toml", format!("[[modem.commands]]\n{entry}\n"));
        workspace.run_command("run --profile bad.toml").assert_exit_code(2).assert_contains(error);
    }
}

#[test]
fn the_summary_lists_each_unknown_command_once_without_its_arguments() {
    let mut served = ServeProcess::start_with_profile("[modem]\nquirks = ['pin-counter-by-spic']\n", "");
    let mut client = served.connect_configured();
    // The last three are an invalid value, a command that the quirk disables, and prose.
    for command in ["+NEW_KEY=\"secret\"", "+new_key=2", "+CMGF=1;#GONE?", "B1", "+CMGF=7", "+CPINR", " break"] {
        client.send_command(&format!("AT{command}\r"), ERROR);
    }
    assert_eq!(served.stop().parse_json()["unknown_commands"], json!(["AT#GONE?", "AT+NEW_KEY=", "ATB"]));
}
