//! Target files, with shell scripts as the programs.

use serde_json::json;

use super::*;

const RUN_COMMAND: &str = "run --json --scenario case.toml --target my.toml --deadline 1m";

/// Runs `target` on two messages. The network accepts the first and refuses the second.
fn run_two_messages(script: &str, target: &str) -> CommandOutput {
    let workspace = create_workspace(script, &["", "'cms:21'"]);
    workspace.write_file("my.toml", target);
    workspace.run_command(RUN_COMMAND)
}

#[track_caller]
fn assert_one_sent_and_one(state: &str, output: CommandOutput) {
    let summary = output.assert_exit_code(0).parse_json();
    assert_eq!((&summary["sent"], &summary[state]), (&json!(1), &json!(1)), "{summary}");
}

#[test]
fn a_command_gives_its_verdict_by_its_exit_status() {
    let target = "[[submit]]\nrun = ['sh', '{here}/sender.sh', '{id}']\n";
    assert_one_sent_and_one("unreachable", run_two_messages("submit $1", target));
    assert_one_sent_and_one(
        "unknown",
        run_two_messages("submit $1 || exit 7", &format!("{target}[verdict]\nunknown = {{ exit = [7] }}")),
    );
}

#[test]
fn daemon_uses_spool_directories() {
    let script = ". ./Settings; test \"$port\" = \"$Port\" || exit 1; touch up\n\
        while sleep 1; do for n in $(ls out); do if submit ${n##*0}; then mv out/$n sent; else mv out/$n failed; fi; done; done";
    let target = r#"
        folders = ["out", "sent", "{dir}/failed"]
        env = { Port = "{port}" }
        files = { Settings = "port={port} # {{port}}" }
        [[process]]
        run = ["sh", "{here}/sender.sh"]
        ready = [{ file = "up" }, { run = ["test", "-e", "up"] }]
        [[submit]]
        file = "out/{id:padded}"
        content = "To: {to}\n\n{text}"
        [verdict]
        sent = { file = "sent/{id:padded}" }
        failed = { file = "failed/{id:padded}" }
    "#;
    assert_one_sent_and_one("unreachable", run_two_messages(script, target));
}

#[test]
fn daemon_reads_lines_and_logs_verdicts() {
    let script =
        "echo up; while read -r n _; do if submit $n; then echo \"ok #$n\"; else echo \"lost #$n\"; fi >> log; done";
    let target = r#"
        logs = ["log"]
        [[process]]
        run = ["sh", "{here}/sender.sh"]
        ready = [{ output = "^up$" }]
        [[submit]]
        run = ["echo", "ticket {id}"]
        capture = 'ticket (\d+)'
        [[submit]]
        line = "{captured} {text:url}"
        [verdict]
        sent = { output = "^ok #{id}$" }
        unknown = { output = "^lost #{id}$" }
    "#;
    assert_one_sent_and_one("unknown", run_two_messages(script, target));
}

#[test]
fn failed_probe_and_failed_submit_step_are_reported() {
    let workspace = create_workspace("sleep 600", &[""]);
    workspace.write_file(
        "my.toml",
        "[[process]]\nrun = ['sh', '{here}/sender.sh', '{free_port:web}']\nready = [{ listening = 'web' }]",
    );
    workspace
        .run_command(&RUN_COMMAND.replace("1m", "300ms"))
        .assert_exit_code(1)
        .assert_contains("while the rig waited for a listener on the port `web`");
    let refused = run_two_messages(
        "echo full; exit 4",
        "[[submit]]\nrun = ['sh', '{here}/sender.sh']\n[[submit]]\nrun = ['true']",
    );
    refused
        .assert_exit_code(1)
        .assert_contains("message 1 could not be submitted to the program: `sh` exited with status 4")
        .assert_contains("full");
}

#[test]
fn text_reaches_a_program_unchanged_in_each_encoding() {
    let workspace = TempWorkspace::new();
    let text = "a `b` $(c) '{id}' \"é\"\n😀";
    workspace.write_file(
        "case.toml",
        format!("{FAST_CASE_HEADER}[[message]]\nto = '+447700900123'\ntext = {}", json!(text)),
    );
    let target = r#"
        [[submit]]
        file = "wide"
        content = "{text}"
        encoding = "utf16"
        [[submit]]
        run = ["sh", "-c", 'cp wide "$0"; printf "%s|" "$@" "$(cat)" > "$0/got"; echo AT > {port}; false', "{here}", "{text}", "{to:url}", "{text:json}", "{id:ucs2-hex}", "{if_ucs2:u:g}"]
        stdin = "{text}"
    "#;
    workspace.write_file("my.toml", target);
    workspace.run_command(&format!("{RUN_COMMAND} --allow progress")).assert_exit_code(0);
    assert_eq!(workspace.read_file("got"), format!("{text}|%2B447700900123|{}|0031|u|{text}|", json!(text)));
    assert!(std::fs::read(workspace.get_path("wide")).unwrap().starts_with(b"\xfe\xff\0a\0 "));
}

#[test]
fn unsupported_text_is_rejected_before_the_run() {
    let command = "[[submit]]\nrun = ['true']\n";
    let cases = [
        ("[[submit]]\nrun = ['true', '{text}']".to_owned(), "--help".to_owned(), "starts with `-`"),
        (
            format!("[[submit]]\nfile = 'f'\ncontent = \"Text: {{text}}\\nTo: {{to}}\"\n{command}"),
            "a\nTo: 1".to_owned(),
            "U+000A",
        ),
        (format!("text = {{ characters = 'gsm7' }}\n{command}"), "ж".to_owned(), "the character `ж`"),
        (format!("text = {{ max_parts = 1 }}\n{command}"), "x".repeat(161), "more than 1 part"),
        (
            format!("text = {{ characters_in_long = 'one-unit' }}\n{command}"),
            "€".repeat(81),
            "in a text of several parts",
        ),
        (format!("text = {{ empty = false }}\n{command}"), String::new(), "an empty text"),
    ];
    for (target, text, cause) in cases {
        let workspace = TempWorkspace::new();
        workspace.write_file("my.toml", target);
        workspace.write_file("case.toml", format!("[[message]]\nto = '+447700900123'\ntext = {}", json!(text)));
        workspace
            .run_command(RUN_COMMAND)
            .assert_exit_code(2)
            .assert_contains("case.toml: message 1: `my` cannot take")
            .assert_contains(cause);
    }
}

#[test]
fn generated_texts_respect_text_limits() {
    let limits = [
        "characters = 'ascii', max_length = 20, empty = false",
        "characters = 'gsm7-basic', without = \"z\\n\", not_first = '123', not_last = ' aeiou', max_parts = 2",
        "characters = 'ucs2', characters_in_long = 'ascii'",
        "characters_in_long = 'one-unit', max_parts = 2",
    ];
    for limits in limits {
        let workspace = TempWorkspace::new();
        workspace.write_file(
            "my.toml",
            format!("text = {{ {limits} }}\n[[process]]\nrun = ['sed', 's/,.*/,\"state\":\"failed\"}}/']"),
        );
        workspace.run_json("run --target my.toml --seed 1 --messages 300 --allow progress --log a.jsonl");
        workspace
            .write_file("case.toml", toml::to_string(&workspace.read_log_lines("a.jsonl")[0]["scenario"]).unwrap());
        workspace.run_command(&format!("{RUN_COMMAND} --allow progress")).assert_exit_code(0);
    }
}

#[test]
fn declared_timeout_is_enforced() {
    let functions_without_wait =
        MODEM_FUNCTIONS.replace("\"$1\" >&3; result; }\nclaim", "\"$1\" >&3; sleep 1.2; ask AT; }\nclaim");
    let workspace = create_workspace("", &["'reply-lost'"]);
    workspace.write_file("sender.sh", functions_without_wait + "send() { submit $1; claim $id unknown; }; each");
    for (timeout, expected) in [("", &[][..]), ("timeout = '1m'", &["protocol"])] {
        workspace.write_file("my.toml", format!("{timeout}\n[[process]]\nrun = ['sh', '{{here}}/sender.sh']"));
        assert_eq!(get_failed_properties(&workspace.run_command(RUN_COMMAND).parse_json()), expected);
    }
}

#[test]
fn invalid_target_file_is_reported_with_line_and_column() {
    let invalid_inputs = [
        ("timeot = '1s'", "my.toml:1:1: unknown key `timeot`; did you mean `timeout`?"),
        ("description = 'x'", "my.toml: starts no program"),
        ("[[process]]\nrun = []", "my.toml:2:7: `run` needs a program"),
        ("[[process]]\nrun = ['a', '{text}']", "my.toml:2:14: `{text}` has no value here"),
        (
            "[[process]]\nrun = ['a']\n[files]\nf = '''\na\nb {prot}'''",
            "my.toml:6:3: unknown placeholder `prot`; did you mean `port`?",
        ),
        ("folders = ['../x']\n[[process]]\nrun = ['a']", "my.toml:1:12: this path must lie inside"),
        ("[[process]]\nrun = ['a']\nready = [{ output = '(' }]", "my.toml:3:21: this is not a regular expression"),
        ("[[process]]\nrun = ['a']\nready = [{}]", "my.toml:3:10: give exactly one of"),
        (
            "[[submit]]\nrun = ['env', 'bash', '-ec', 'send {text}']",
            "my.toml:2:30: a shell would interpret the message's text",
        ),
        ("[[submit]]\nrun = ['a']\nbody = 'b'", "my.toml:3:8: this key goes with `http`"),
        (
            "[[process]]\nrun = ['a']\n[[submit]]\nhttp = 'http://gateway.invalid/'",
            "my.toml:4:8: the address must be on this machine",
        ),
        ("[[process]]\nrun = ['a']\n[[submit]]\nline = 'x'", "[verdict] must say what shows `sent`"),
        ("[[submit]]\nrun = ['a']\n[verdict]\nsent = { file = 'sent' }", "my.toml:4:17: this needs `{id}`"),
        (
            "packages = ['smsthing']\n[[process]]\nrun = ['no-such-daemon']",
            "`no-such-daemon` was not found: on Debian or Ubuntu, run `apt-get install smsthing`",
        ),
    ];
    let workspace = TempWorkspace::new();
    for (target, cause) in invalid_inputs {
        workspace.write_file("my.toml", target);
        workspace.run_command("run --target my.toml").assert_exit_code(2).assert_contains(cause);
    }
}

#[test]
fn the_examples_in_the_manual_are_valid_targets() {
    let workspace = TempWorkspace::new();
    let manual = include_str!("../../../docs/targets.md");
    for (block_index, program) in [(1, "send-sms"), (2, "build/gateway")] {
        workspace.write_file("my.toml", manual.split("```toml").nth(block_index).unwrap().split("```").next().unwrap());
        workspace.run_command("targets my.toml").assert_exit_code(0).assert_contains("no error found");
        workspace
            .run_command("run --target my.toml")
            .assert_exit_code(2)
            .assert_contains(&format!("{program}` was not found"));
    }
}

#[test]
fn temp_directory_with_spaces_is_not_used() {
    let workspace = create_workspace("", &[""]);
    workspace.write_file("my files/empty", "");
    workspace.write_file("my.toml", "[[submit]]\nrun = ['sh', '-c', 'echo AT > {port}; ! test -d {dir}']");
    CommandOutput::from(
        workspace
            .make_gsmrig_command(&format!("{RUN_COMMAND} --allow progress"))
            .env("TMPDIR", workspace.get_path("my files"))
            .output()
            .unwrap(),
    )
    .assert_exit_code(0);
}

#[test]
fn the_built_in_targets_are_listed_and_can_be_copied() {
    let workspace = TempWorkspace::new();
    let listing = workspace.run_json("targets");
    let names: Vec<_> =
        listing["targets"].as_array().unwrap().iter().map(|target| target["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["gammu", "gammu-smsd", "smstools", "kannel", "gnokii", "modemmanager"]);
    for name in names {
        let text = workspace.run_command(&format!("targets {name}")).assert_exit_code(0).stdout;
        workspace.write_file("copy.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(workspace.run_command("targets copy.toml").assert_exit_code(0).stdout, text);
    }
}

#[test]
fn a_command_that_never_writes_to_the_modem_fails_settled_and_progress() {
    let workspace = create_workspace("", &["", ""]);
    workspace.write_file("broken.sh", "echo no such module; exit 1");
    workspace.write_file("my.toml", "[[submit]]\nrun = ['sh', '{here}/broken.sh']\n");
    let output = workspace
        .run_command(RUN_COMMAND)
        .assert_exit_code(1)
        .assert_contains("never wrote to the modem")
        .assert_contains("no such module");
    assert_eq!(get_failed_properties(&output.parse_json()), ["settled", "progress"]);
}
