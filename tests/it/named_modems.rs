//! `[modems.NAME]` and `--modem`: selection, and the guard's rules for each modem and for the total.

use std::os::unix::fs::symlink;

use crate::modem::{IMEI, Modem, OK, OWN_NUMBER, Script, TransportKind};
use crate::support::{CommandOutput, TempWorkspace};

/// Writes `rig.toml`. Each modem has a name, a port and further lines, and `guard` continues the `[guard]` table.
pub fn write_named_rig(workspace: &TempWorkspace, modems: &[(&str, &str, &str)], guard: &str) {
    let format_table = |(name, port, lines): &(&str, &str, &str)| {
        format!("[modems.{name}]\nport = {port:?}\ncommand_gap = '0s'\n{lines}\n")
    };
    let recipients =
        if guard.contains("recipients") { String::new() } else { format!("recipients = [{OWN_NUMBER:?}]") };
    let tables: String = modems.iter().map(format_table).collect();
    workspace.write_file("rig.toml", format!("{tables}[guard]\n{recipients}\n{guard}\n"));
}

pub fn start_modems<const N: usize>() -> [Modem; N] {
    std::array::from_fn(|_| Script::new().start(TransportKind::Pty))
}

#[test]
fn log_has_the_name_model_firmware_and_operator_but_no_identifier() {
    for (response, expected) in [
        ("Revision:1418B04SIM800L24", Some("1418B04SIM800L24")),
        ("+CGMR: \"11.126.85.00.209\"\r\nCall Ready", Some("11.126.85.00.209")),
        ("V2 IMEI 490154203237518", Some("V2 IMEI")),
        ("49-015420-323751-8", None),
    ] {
        let modem = Script::new()
            .with_response("AT+CGMR", format!("\r\n{response}\r\n{OK}"))
            .with_response("AT+COPS?", format!("\r\n+COPS: 0,0,\"Test, Net\",7\r\n{OK}"))
            .start(TransportKind::Pty);
        let workspace = TempWorkspace::new();
        write_named_rig(&workspace, &[("Desk-1", &modem.port, "")], "");
        assert_eq!(workspace.run_on_bench("--modem desk-1 --messages 1 --log a.jsonl", 0)["modem"], "Desk-1");
        let health = &workspace.read_events("a.jsonl", "health")[0]["modem"];
        assert_eq!([&health["model"], &health["operator"]], ["Scripted modem", "Test, Net"]);
        assert_eq!(health["firmware"].as_str(), expected);
        let log = workspace.read_file("a.jsonl");
        assert!(!log.contains(IMEI) && !log.contains("015420"));
    }
}

#[test]
fn invalid_selection_or_rig_is_rejected_before_any_port_is_written() {
    let [first, second] = start_modems();
    let workspace = TempWorkspace::new();
    symlink(&first.port, workspace.get_path("alias")).unwrap();
    let assert_rejected = |arguments: &str, cause: &str| {
        workspace.run_command(&format!("{arguments} --rig rig.toml")).assert_exit_code(2).assert_contains(cause);
    };
    write_named_rig(&workspace, &[("left", &first.port, ""), ("right", &second.port, "")], "");
    for command in ["run", "check", "serve --pty served", "daemon --runs 1", "guard"] {
        assert_rejected(&format!("{command} --modem lefft"), "`left`");
    }
    for command in ["run", "check", "serve --pty served", "run --modem left,right", "daemon --port other"] {
        assert_rejected(command, "one of left, right with --modem");
    }
    assert_rejected("guard --reset-pin", "--modem");
    assert_rejected(&format!("run --modem left --port {}", second.port), "the same device");
    for [first_port, second_port] in
        [[&first.port, "alias"], ["absent", "./absent"], ["tcp://127.0.0.1:9", "rfc2217://localhost:9"]]
    {
        write_named_rig(&workspace, &[("left", first_port, ""), ("right", second_port, "")], "");
        assert_rejected("run --modem left", "[modems.left] and [modems.right] name the same device");
        assert_rejected("daemon", "the same device");
    }
    for (rig, cause) in [
        ("[modem]\nport = 'a'\n[modems.b]\nport = 'b'", "rig.toml:3:9: [modems.b] cannot be combined with [modem]"),
        ("[modems.'a b']\nport = 'a'", "is not a modem name"),
        ("[modems.a]\nport = 'a'\n[modems.A]\nport = 'b'", "given twice"),
        ("[modems.a]\nnumber = '+441'\n[modems.b]\nnumber = '+44 1'", "the same `number` as [modems.a]"),
        ("[modems.a]\nport = 'a'\n[modems.b]", "[modems.b] has no `port`"),
        (&(0..65).map(|index| format!("[modems.m{index}]\n")).collect::<String>(), "limit of 64"),
    ] {
        workspace.write_file("rig.toml", rig);
        assert_rejected("daemon", cause);
    }
    assert!(first.get_state().commands.is_empty() && second.get_state().commands.is_empty());
}

#[test]
fn each_modem_has_its_own_budget_within_the_total() {
    let [first, second] = start_modems();
    let workspace = TempWorkspace::new();
    write_named_rig(
        &workspace,
        &[("a", &first.port, "per_day = 2"), ("b", &second.port, "per_day = 9")],
        "per_day = 5",
    );
    let run_modem = |flags: &str| workspace.run_command(&format!("run --rig rig.toml {flags}"));
    run_modem("--modem a").assert_exit_code(3).assert_contains("`per_day` under [modems.a]");
    run_modem("--modem b --messages 4")
        .assert_exit_code(3)
        .assert_contains("budget of 5 submissions")
        .assert_contains("set `per_day` under [guard] in a file for --rig");
    workspace.run_command("report runs").assert_contains("results      5 of 7 messages sent, 2 skipped\n");
    assert_eq!([&first, &second].map(|modem| modem.get_state().submissions.len()), [2, 3]);
    let guard = workspace.run_json("guard --rig rig.toml");
    assert_eq!([&guard["spent"], &guard["modems"][0]["spent"], &guard["modems"][1]["spent"]], [5, 2, 3]);
    assert_eq!(guard["modems"][1]["left"], 0);
}

#[test]
fn state_from_before_the_modems_had_names_applies_to_each() {
    let modems = [0, 1].map(|_| Script::new().with_pin("1234").start(TransportKind::Pty));
    let workspace = TempWorkspace::new();
    workspace.write_file("pin", "1234");
    let keys = "pin_file = 'pin'\nper_day = 2";
    write_named_rig(&workspace, &[("a", &modems[0].port, keys), ("b", &modems[1].port, keys)], "");
    workspace.write_file("state/gsmrig/pin-block.json", include_str!("../data/format-1/pin-block.json"));
    // A charge from the future counts from when it is first read.
    workspace.write_file("state/gsmrig/spent.jsonl", "{\"format\":1}\n{\"at_ms\":99999999999999}\n");
    let run_modem =
        |name: &str| workspace.run_command(&format!("run --rig rig.toml --modem {name}")).assert_exit_code(3);
    run_modem("a").assert_contains("--reset-pin --rig FILE --modem a");
    workspace.run_json("guard --rig rig.toml --modem a --reset-pin");
    run_modem("a").assert_contains("is spent");
    run_modem("b").assert_contains("--reset-pin");
    assert_eq!(modems.each_ref().map(|modem| modem.get_state().pins_tried.len()), [1, 0]);
    assert_eq!(modems[0].get_state().submissions.len(), 1);
}

#[test]
fn pin_of_one_sim_neither_reaches_nor_blocks_another() {
    let modems = ["1111", "2222", "3333"].map(|pin| Script::new().with_pin(pin).start(TransportKind::Pty));
    let workspace = TempWorkspace::new();
    workspace.write_file("wrong", "9999");
    workspace.write_file("right", "2222");
    let [a, b, c] = modems.each_ref().map(|modem| modem.port.as_str());
    write_named_rig(&workspace, &[("a", a, "pin_file = 'wrong'"), ("b", b, "pin_file = 'right'"), ("c", c, "")], "");
    let run_with_variable = |arguments: &str| {
        let mut command = workspace.make_gsmrig_command(&format!("{arguments} --rig rig.toml --messages 1"));
        CommandOutput::from(command.env("GSMRIG_PIN", "3333").output().unwrap())
    };
    run_with_variable("run --modem a").assert_exit_code(3);
    run_with_variable("daemon --runs 1").assert_exit_code(3).assert_contains("set `pin_file` under [modems.c]");
    assert_eq!(modems.each_ref().map(|modem| modem.get_state().pins_tried.join(",")), ["9999", "2222", ""]);
    run_with_variable("run --modem c").assert_exit_code(0);
}
