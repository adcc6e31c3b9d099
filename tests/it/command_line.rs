//! Behaviour common to all commands, and the commands that only print.

use std::process::Stdio;

use crate::support::{CommandOutput, TempWorkspace};

fn list_commands() -> Vec<String> {
    let help = TempWorkspace::new().run_command("--help").assert_exit_code(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let workspace = TempWorkspace::new();
    let completions = workspace.run_command("completions bash").assert_exit_code(0).stdout;
    workspace.run_command("man --out man1").assert_exit_code(0);
    assert!(list_commands().len() >= 9);
    for command in list_commands() {
        workspace
            .run_command(&format!("{command} --help"))
            .assert_exit_code(0)
            .assert_contains("Example")
            .assert_contains(&format!("gsmrig {command}"));
        assert_eq!(
            workspace.run_command(&format!("man {command}")).assert_exit_code(0).stdout,
            workspace.read_file(&format!("man1/gsmrig-{command}.1"))
        );
        assert!(completions.contains(&format!("gsmrig,{command})")), "{command}");
    }
}

#[test]
fn init_writes_valid_files_and_overwrites_nothing() {
    let workspace = TempWorkspace::new();
    workspace.run_command("init").assert_exit_code(0);
    assert_eq!(workspace.run_json("run --rig rig.toml --profile profile.toml")["real_submissions"], 0);
    workspace.write_file("rig.toml", "mine");
    workspace.run_command("init").assert_exit_code(2).assert_contains("never overwritten");
    std::fs::remove_file(workspace.get_path("profile.toml")).unwrap();
    workspace.run_command("init").assert_exit_code(0).assert_contains("kept");
    workspace.run_command("init --system").assert_exit_code(0);
    assert!(
        workspace.read_file("99-gsmrig.rules").contains("ID_MM_")
            && workspace.read_file("gsmrig.service").contains("ExecStart")
    );
    assert_eq!(workspace.read_file("rig.toml"), "mine");
}

#[test]
fn the_settings_that_init_comments_out_are_valid() {
    let workspace = TempWorkspace::new();
    workspace.run_command("init").assert_exit_code(0);
    let is_setting = |line: &&str| line.starts_with('[') || line.split_whitespace().nth(1) == Some("=");
    for name in ["rig.toml", "profile.toml"] {
        let text = workspace.read_file(name);
        let lines: Vec<&str> =
            text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
        assert_ne!(lines.join("\n"), text.trim_end());
        workspace.write_file(name, lines.join("\n"));
    }
    workspace.run_json("run --rig rig.toml --profile profile.toml --sim-only");
}

#[test]
fn every_listed_profile_prints_as_a_file_with_the_same_run_digest() {
    let workspace = TempWorkspace::new();
    let listing = workspace.run_command("profiles").assert_exit_code(0).stdout;
    assert_eq!(
        listing.lines().count(),
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles")).unwrap().count()
    );
    for name in listing.lines().filter_map(|line| line.split_whitespace().next()) {
        workspace
            .write_file("copy.toml", workspace.run_command(&format!("profiles {name}")).assert_exit_code(0).stdout);
        let get_digest =
            |profile| workspace.run_json(&format!("run --sim-only --seed 1 --profile {profile}"))["digest"].clone();
        assert_eq!(get_digest(name), get_digest("copy.toml"), "{name}");
    }
}

#[test]
fn a_closed_pipe_prints_no_error_and_keeps_the_exit_code() {
    let workspace = TempWorkspace::new();
    for arguments in ["run --seed 1", "run --seed 1 --json", "profiles", "completions zsh", "man", "sweep --seeds 2"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = CommandOutput::from(
            workspace.make_gsmrig_command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap(),
        )
        .assert_exit_code(0);
        assert!(
            !output.stderr.contains("error") && !output.stderr.contains("panicked"),
            "{arguments}: {}",
            output.stderr
        );
    }
}

#[test]
fn non_terminal_output_has_no_escape_sequences() {
    let workspace = TempWorkspace::new();
    for arguments in ["--help", "run --bogus", "sweep --for 600ms --profile hostile --require at-most-once"] {
        let output = workspace.run_command(arguments);
        assert!(!(output.stdout + &output.stderr).contains(['\x1b', '\r']), "{arguments}");
    }
}

#[test]
fn with_json_flag_an_error_is_printed_as_one_summary() {
    for invalid_flag in ["--profile nonesuch", "--length 5..3", "--bogus"] {
        let output = TempWorkspace::new().run_command(&format!("run --json {invalid_flag}")).assert_exit_code(2);
        assert_eq!(output.parse_json()["verdict"], "error");
    }
}

#[test]
fn misplaced_argument_gets_a_hint() {
    let workspace = TempWorkspace::new();
    workspace.run_command("init").assert_exit_code(0);
    for (arguments, hint) in [
        ("run boiler.toml", "--scenario"),
        ("sweep python3 sender.py", "goes after --"),
        ("replay a.jsonl --alphabet ascii -- python3 sender.py", "[text]"),
        ("run --html page.html", "gsmrig report LOG"),
        ("run --profile rig.toml", "for --rig"),
    ] {
        workspace.run_command(arguments).assert_exit_code(2).assert_contains(hint);
    }
}

#[test]
fn diagnostics_are_enabled_by_an_environment_variable() {
    let workspace = TempWorkspace::new();
    let run_with_filter = |filter| {
        CommandOutput::from(
            workspace.make_gsmrig_command("daemon --runs 1 --json").env("GSMRIG_LOG", filter).output().unwrap(),
        )
    };
    assert!(!run_with_filter("").assert_exit_code(0).stderr.contains("DEBUG"));
    assert_eq!(
        run_with_filter("gsmrig::daemon=debug")
            .assert_exit_code(0)
            .assert_contains("DEBUG gsmrig::daemon")
            .parse_json()["runs"],
        1
    );
    run_with_filter("gsmrig=loud").assert_exit_code(2).assert_contains("GSMRIG_LOG");
}

#[test]
fn short_help_has_fewer_flags_than_long_help() {
    let workspace = TempWorkspace::new();
    for command in ["run", "sweep"] {
        let [short, long] = ["-h", "--help"].map(|flag| workspace.run_command(&format!("{command} {flag}")).stdout);
        assert!(short.contains("--target") && short.contains("see more with '--help'"), "{short}");
        assert!(!short.contains("--false-alarm") && long.contains("--false-alarm"), "{short}");
    }
}

#[test]
fn a_summary_leads_with_its_verdict_and_cause() {
    let workspace = TempWorkspace::new();
    for (flags, expected) in [
        ("", "pass"),
        ("--require at-most-once", "fail: at-most-once violated"),
        ("--expect 'sent>=1'", "fail: sent>=1 violated"),
    ] {
        let output = workspace.run_command(&format!("run --profile hostile --seed 1 {flags}"));
        let first_row = output.stdout.lines().find(|line| !line.starts_with("seed") && !line.starts_with("profile"));
        assert_eq!(first_row, Some(format!("verdict      {expected}").as_str()));
        assert!(!output.stdout.contains("real submission"), "{}", output.stdout);
    }
}

#[test]
fn an_error_is_printed_once() {
    let workspace = TempWorkspace::new();
    workspace.write_file("no-sim.toml", "sim.state = 'absent'");
    workspace.write_file("sender", "#!/no/such/interpreter");
    workspace.make_command("chmod").args(["+x", "sender"]).status().unwrap();
    for (command, cause) in [
        ("run --profile no-sim.toml", "finds no SIM"),
        ("sweep --seeds 1 --profile no-sim.toml", "finds no SIM"),
        ("run --clock wall -- ./sender", "No such file"),
    ] {
        let output = workspace.run_command(command);
        assert_eq!(format!("{}{}", output.stdout, output.stderr).matches(cause).count(), 1, "{output:?}");
    }
}

#[test]
fn a_program_is_labelled_by_its_script() {
    let workspace = TempWorkspace::new();
    workspace.write_file("bin/alarm.sh", "exit 0");
    for (command, label) in [
        ("sh -u bin/alarm.sh 1234", "alarm.sh"),
        ("env PIN=1234 /bin/sh bin/alarm.sh", "alarm.sh"),
        ("sh -c true bin/alarm.sh", "sh"),
        ("true bin/alarm.sh", "true"),
    ] {
        let output = workspace.run_command(&format!("run --messages 1 --clock wall -- {command}"));
        output.assert_contains(&format!("sender       {label}\n"));
    }
}
