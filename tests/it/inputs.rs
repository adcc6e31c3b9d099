//! Input files and flags: encodings and spelling variants, errors, and limits.

use serde_json::Value;

use crate::support::TempWorkspace;

const PROFILE: &str =
    "description = \"Café\"\n\n[send]\nlatency = \"2s\"\n\n[send.outcomes]\nok = 0.5\n\"cms:42\" = 0.5\n";
const CASE: &str = "[[message]]\nto = \"+447700900123\"\ntext = \"\"\"Boiler, \"room\"\n87 °C\"\"\"\n\n[[message]]\nto = \"+447700900456\"\ntext = \"=1+1\"\n";
const TABLE: &str = "to,text\n+447700900123,\"Boiler, \"\"room\"\"\n87 °C\"\n+447700900456,=1+1\n";

/// Returns `text` in the encodings and line endings of common editors and spreadsheets.
fn encode_variants(text: &str) -> Vec<Vec<u8>> {
    let encode_as_utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect();
    let crlf = text.replace('\n', "\r\n");
    let texts = [
        format!("\u{feff}{crlf}"),
        crlf,
        text.replace('\n', "\r"),
        text.trim_end().to_owned(),
        format!("\n{text}\n\n"),
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain([encode_as_utf16(u16::to_le_bytes), encode_as_utf16(u16::to_be_bytes)])
        .collect()
}

fn get_digest(flag: &str, name: &str, content: impl AsRef<[u8]>) -> Value {
    let workspace = TempWorkspace::new();
    workspace.write_file(name, content);
    workspace.run_json(&format!("run --seed 1 {flag} {name}"))["digest"].clone()
}

#[track_caller]
fn assert_rejected(flag: &str, name: &str, content: impl AsRef<[u8]>, expected_texts: &[&str]) {
    let workspace = TempWorkspace::new();
    workspace.write_file(name, content);
    expected_texts
        .iter()
        .fold(workspace.run_command(&format!("run {flag} {name}")).assert_exit_code(2), |output, expected_text| {
            output.assert_contains(expected_text)
        });
    assert!(!workspace.get_path("runs").exists());
}

#[test]
fn encoding_and_line_endings_do_not_change_a_run() {
    for (flag, name, text) in
        [("--profile", "p.toml", PROFILE), ("--scenario", "c.toml", CASE), ("--scenario", "m.csv", TABLE)]
    {
        let expected_digest = get_digest(flag, name, text);
        encode_variants(text).iter().for_each(|bytes| {
            assert_eq!(get_digest(flag, name, bytes), expected_digest, "{name}: {}", bytes.escape_ascii())
        });
    }
}

#[test]
fn a_log_replays_in_any_encoding() {
    let workspace = TempWorkspace::new();
    let digest = workspace.run_json("run --seed 1 --messages 3 --log log")["digest"].clone();
    let sorted_log =
        workspace.read_log_lines("log").iter().map(|line| format!("{line}\n")).collect::<String>().into_bytes();
    for bytes in
        encode_variants(&workspace.read_file("log")).iter().filter(|bytes| bytes.contains(&b'\n')).chain([&sorted_log])
    {
        workspace.write_file("copy", bytes);
        assert_eq!(workspace.run_json("replay copy")["digest"], digest);
    }
}

#[test]
fn equivalent_profile_spellings_give_the_same_run() {
    let expected_digest = get_digest("--profile", "p.toml", PROFILE);
    for variant in [
        "[SEND]\nLatency = \"2S\"\n[Send.Outcomes]\n\"CMS:42\" = 0.5\nOK = 0.5".replace("[Send.", "[SEND."),
        "send = { latency = \"2000 ms\", outcomes = { \"cms: 42\" = 0.50, ok = 5e-1, silence = 0 } }".to_owned(),
    ] {
        assert_eq!(get_digest("--profile", "p.toml", &variant), expected_digest, "{variant}");
    }
    assert_eq!(
        get_digest("--profile", "p.toml", "[send.outcomes]\nok = 1"),
        get_digest("--profile", "p.toml", "[send.outcomes]\nok = 1.0")
    );
}

#[test]
fn a_table_gives_the_same_run_as_a_case() {
    let expected_digest = get_digest("--scenario", "c.toml", CASE);
    for table in [
        TABLE,
        &TABLE.replace("to,", "to, ").replace("3,", "3, ").replace("6,", "6,  "),
        "Text;TO;note\n\"Boiler, \"\"room\"\"\n87 °C\";+44 7700 900-123;x\n=1+1;'+447700900456;\n;;\n",
        "sep=,\nto , text\n=\"+447700900123\",\"Boiler, \"\"room\"\"\n87 °C\"\n\n+44\u{a0}7700\u{a0}900456,=1+1",
    ] {
        assert_eq!(get_digest("--scenario", "m.CSV", table), expected_digest, "{table}");
    }
}

#[test]
fn a_national_number_stays_national() {
    assert_ne!(
        get_digest("--scenario", "m.csv", "to,text\n07700 900123,x"),
        get_digest("--scenario", "m.csv", "to,text\n+447700900123,x")
    );
}

#[test]
fn profile_errors_name_their_location() {
    for (text, expected_texts) in [
        ("[send]\nlatancy = \"3s\"", &["p.toml:2:1", "did you mean `latency`"][..]),
        ("[send.outcomes]\nok = 0.5\n\"cms:42\" = 0.4", &["p.toml:1:", "add up to 0.9"]),
        ("[send.outcomes]\nok = 0.5\nreply-lots = 0.5", &["p.toml:3:1", "did you mean `reply-lost`"]),
        ("[send.outcomes]\nok = 90\nsilence = 10", &["p.toml:2:", "not a probability"]),
        ("[send.outcomes]\nok = nan", &["p.toml:2:", "not a probability"]),
        ("[send.outcomes]\nok = 0.5\n\"cms:42\" = 0.5\n\"cms:042\" = 0.5", &["p.toml:", "twice"]),
        ("[send.outcomes]\n\"sent-but-cms:304\" = 1", &["p.toml:2:", "before transmission"]),
        ("[send]\nlatency = \"3\"", &["p.toml:2:11", "no unit"]),
        ("[send]\nlatency = 3", &["p.toml:2:11", "unit"]),
        ("[send]\nlatency = \"1M\"", &["p.toml:2:11", "months"]),
        ("[send]\nlatency = “3s”", &["p.toml:2:11", "curly quote"]),
        ("[send]\nlatency = { median = \"9s\", p99 = \"1s\" }", &["p.toml:2:", "median"]),
        ("[modem]\nquirks = [\"promt-bare-gt\"]", &["p.toml:2:", "did you mean `prompt-bare-gt`"]),
        ("[network.recipients]\n'+44 7700' = 'ok'\n'+447700' = 'error'", &["p.toml:", "twice"]),
        ("\n", &["p.toml", "no setting"]),
        ("[sim]\ntries = \"3\"", &["p.toml:2:9", "a whole number"]),
        ("[route]\nmode = \"blend\"", &["p.toml", "real_share"]),
        ("extends = \"flakey\"", &["p.toml", "did you mean `flaky`"]),
        ("extends = \"p.toml\"", &["p.toml", "cyclic `extends`"]),
    ] {
        assert_rejected("--profile", "p.toml", text, expected_texts);
    }
    assert_rejected("--profile", "p.toml", b"description = \"Caf\xe9\"", &["p.toml:1:19", "UTF-8"]);
}

#[test]
fn scenario_errors_name_their_location() {
    for (name, text, expected_texts) in [
        ("c.toml", "[[message]]\nto = \"+44 77OO\"\ntext = \"x\"", &["c.toml:2:6"][..]),
        ("c.toml", "[[message]]\nto = +447700900123\ntext = \"x\"", &["c.toml:2:6", "quotes"]),
        ("c.toml", "[[message]]\nto = \"+44 (0)7700 900123\"\ntext = \"x\"", &["c.toml:2:6", "(0)"]),
        ("c.toml", "[[messages]]\nto = \"1\"\ntext = \"x\"", &["c.toml:1:", "did you mean `message`"]),
        ("c.toml", "", &["c.toml", "no message"]),
        ("m.csv", "to,text\n+447700900123,x\n4.47701E+11,y", &["m.csv:3:", "spreadsheet"]),
        ("m.csv", "to,text\n+447700900123,a,b", &["m.csv:2:", "quotes"]),
        ("m.csv", "to,text\n+447700900123,\"a\n+447700900123,b\n", &["m.csv:2:", "never closes"]),
        ("c.toml", "[rules]\nrequires = ['fifo']", &["c.toml:2:1", "did you mean `require`"]),
        ("c.toml", "[rules]\nrequire = ['at-most-onec']", &["c.toml:2:12", "did you mean `at-most-once`"]),
        ("c.toml", "[rules]\nexpect = ['sent>=0']", &["c.toml:2:11", "can never fail"]),
        ("c.toml", "[rules]\nrequire = ['fifo']\nallow = ['fifo']", &["c.toml: [rules]", "both required and allowed"]),
        ("m.csv", "+447700900123,x", &["m.csv:1:", "header"]),
    ] {
        assert_rejected("--scenario", name, text, expected_texts);
    }
}

#[test]
fn an_unbalanced_quote_is_rejected_at_its_row() {
    let last_texts = ["three", "5\" pipe", "pipe of 5\"", "\"three", "\"three, four\"", "\"a\nb\"", "\"\"\"x\"\"\""];
    for (delimiter, is_text_first) in [(",", false), (",", true), ("; ", false), ("\t", false)] {
        let format_row = |recipient: &str, text: &str| {
            let cells = if is_text_first { [text, recipient] } else { [recipient, text] };
            cells.join(delimiter) + "\n"
        };
        let valid_rows = format_row("to", "text") + &format_row("+447700900122", "\"one\nline more\"");
        for last_text in last_texts {
            let rows = format_row("+447700900123", "\"Door open") + &format_row("07700 900125", last_text);
            assert_rejected(
                "--scenario",
                "m.csv",
                format!("{valid_rows}{rows}"),
                &["m.csv:4:1", "a quote opens in this row"],
            );
        }
    }
    for (table, location) in [
        ("to,text\n+447700900123,\"Door open", "m.csv:2:1"),
        ("to,text\n+447700900123,\"Door\" open", "m.csv:2:1"),
        ("to,text\n61000,\"Door open\n61001,5\"", "m.csv:2:1"),
        ("to,text,note\n\n+447700900123,a,\"x\n+447700900124,b,5\"", "m.csv:3:1"),
        ("Alarms\nto,text,\"note\n+447700900123,a,5\"\n+447700900124,b,", "m.csv:2:1"),
    ] {
        assert_rejected("--scenario", "m.csv", table, &[location, "a quote opens in this row"]);
    }
}

#[test]
fn balanced_and_literal_quotes_are_preserved() {
    let workspace = TempWorkspace::new();
    let texts =
        ["Readings:\n12,5\n2027-01-07,10:00\n", "Call\n+447700900124", "\"a\", \"b\"\n\n\"c\"", "5\" pipe", "x, y"];
    let quote_field =
        |text: &str| if text == "5\" pipe" { text.to_owned() } else { format!("\"{}\" ", text.replace('"', "\"\"")) };
    for header in ["to,text", "to, text", "text,to"] {
        let format_row = |text| header.replace("to", "+447700900123").replace("text", &quote_field(text)) + "\n";
        workspace.write_file("m.csv", format!("\"Site\" alarms\n{header}\n{}", texts.map(format_row).concat()));
        let case = gsmrig::Case::load(workspace.get_path("m.csv")).unwrap();
        assert_eq!(case.messages().iter().map(|message| &message.text).collect::<Vec<_>>(), texts, "{header}");
    }
}

#[test]
fn invalid_flags_are_rejected_with_the_cause() {
    let workspace = TempWorkspace::new();
    for (arguments, expected_text) in [
        ("--profile halibut", "choose from clean"),
        ("--profile quectel-ec52", "did you mean `quectel-ec25`"),
        ("--require no-duplicates", "choose from settled"),
        ("--profile hostil", "did you mean `hostile`"),
        ("--profile bench", "needs a real modem"),
        ("--port nowhere --to 123 --profile flaky", "would be ignored"),
        ("--timeout 30", "no unit"),
        ("--backoff 1M", "months"),
        ("--length 9..3", "ascending range"),
        ("--alphabet asci", "did you mean `ascii`"),
        ("--number-format mixed --loopback", "cannot be combined"),
        ("--max-attempts 0", "from 1"),
        ("--messages 0", "from 1"),
    ] {
        workspace.run_command(&format!("run {arguments}")).assert_exit_code(2).assert_contains(expected_text);
    }
    assert!(!workspace.get_path("runs").exists());
}

#[test]
fn input_over_a_limit_is_rejected() {
    let workspace = TempWorkspace::new();
    (0..20)
        .for_each(|depth| workspace.write_file(&format!("{depth}.toml"), format!("extends = \"{}.toml\"", depth + 1)));
    workspace.write_file("20.toml", PROFILE);
    workspace.write_file("long.csv", format!("to,text\n+447700900123,{}", "x".repeat(255 * 153 + 1)));
    workspace.write_file("longest.csv", format!("to,text\n+447700900123,{}", "x".repeat(255 * 153)));
    for arguments in [
        "run --profile 0.toml",
        "run --profile /dev/zero",
        "run --scenario /dev/zero",
        "run --rig /dev/zero",
        "run --scenario long.csv",
        "run --messages 1000001",
        "run --length 9000",
        "run --messages 1000000 --length 8000",
        "run --backoff 366d",
        "run --max-attempts 10001",
        "sweep --jobs 1025",
    ] {
        workspace.run_command(arguments).assert_exit_code(2).assert_contains("limit");
    }
    workspace.run_command("replay /dev/zero").assert_exit_code(2).assert_contains("not a gsmrig log");
    assert_rejected("--profile", "p.toml", format!("description = {}", "[".repeat(100_000)), &["p.toml:1:"]);
    workspace.run_json("run --profile 10.toml");
    assert_eq!(workspace.run_json("run --profile clean --scenario longest.csv")["submissions"], 255);
}
