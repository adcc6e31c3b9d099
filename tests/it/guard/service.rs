//! Manual runs on a machine where the systemd service is installed.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use super::budget::make_budget_file;
use super::{PIN, run_with_pin};
use crate::modem::{Script, TransportKind};
use crate::routes::get_counts;
use crate::support::{CommandOutput, TempWorkspace};

const SERVICE_DIRECTORY: &str = "root/var/lib/gsmrig";
const SERVICE_BUDGET_FILE: &str = "root/var/lib/gsmrig/spent.jsonl";
const SERVICE_RIG_FILE: &str = "root/etc/gsmrig/rig.toml";

#[test]
fn manual_run_shares_the_budget_and_the_pin_lockout() {
    let modem = Script::new().with_pin(PIN).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "per_day = 4");
    workspace.write_file(SERVICE_BUDGET_FILE, make_budget_file(&[-1; 2]));
    workspace.write_file(&format!("{SERVICE_DIRECTORY}/pin-block.json"), "{}");
    run_with_pin(&workspace, PIN, "").assert_exit_code(3).assert_contains("--reset-pin");
    workspace.run_json("guard --reset-pin");
    run_with_pin(&workspace, PIN, "").assert_exit_code(0);
    assert_eq!(get_counts(&workspace.run_on_bench("", 3), ["sent", "skipped"]), [1, 2]);
    assert_eq!(workspace.read_file(SERVICE_BUDGET_FILE).matches("at_ms").count(), 4);
    assert!(!workspace.get_path("state").exists());
}

#[test]
fn state_directory_comes_from_the_rig_file_of_the_service() {
    for (state_dir, expected_directory) in [("'../../var/lib/gsmrig/sim'", "sim"), ("'~/home'", "home")] {
        let workspace = TempWorkspace::new();
        workspace.write_file("root/etc/systemd/system/gsmrig.service", "");
        workspace.write_file(SERVICE_RIG_FILE, format!("[guard]\nstate_dir = {state_dir}\nunknown_key = 1"));
        workspace
            .write_file(&format!("{SERVICE_DIRECTORY}/{expected_directory}/spent.jsonl"), make_budget_file(&[-1; 7]));
        assert_eq!(workspace.run_json("guard")["spent"], 7, "{state_dir}");
    }
}

#[test]
fn separate_state_directory_is_rejected_only_for_the_port_of_the_service() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "state_dir = 'separate'");
    workspace.write_file(SERVICE_BUDGET_FILE, make_budget_file(&[-1; 50]));
    workspace.write_file(SERVICE_RIG_FILE, "[modem]\nport = 'link'");
    workspace.run_on_bench("--messages 1", 0);

    std::os::unix::fs::symlink(&modem.port, workspace.get_path("root/etc/gsmrig/link")).unwrap();
    workspace.run_command("run --rig rig.toml").assert_exit_code(2).assert_contains("remove `state_dir`");
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn user_without_write_access_sends_nothing() {
    let modem = Script::new().start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.write_file(SERVICE_BUDGET_FILE, make_budget_file(&[]));
    for (directory_mode, file_mode) in [(0o000, 0o666), (0o555, 0o666), (0o777, 0o444)] {
        fs::set_permissions(workspace.get_path(SERVICE_BUDGET_FILE), Permissions::from_mode(file_mode)).unwrap();
        fs::set_permissions(workspace.get_path(SERVICE_DIRECTORY), Permissions::from_mode(directory_mode)).unwrap();
        let output = workspace.make_unprivileged_command("run --rig rig.toml").output().unwrap();
        fs::set_permissions(workspace.get_path(SERVICE_DIRECTORY), Permissions::from_mode(0o755)).unwrap();
        CommandOutput::from(output)
            .assert_exit_code(3)
            .assert_contains("real submissions are disabled")
            .assert_contains("sudo -u gsmrig");
    }
    assert!(modem.get_state().commands.is_empty());
}

#[test]
fn files_that_a_manual_run_creates_stay_accessible_to_the_service() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let directory = workspace.get_path(SERVICE_DIRECTORY);
    fs::create_dir_all(&directory).unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o770)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&directory, Some(1234), Some(1234)).unwrap();
    }
    workspace.run_on_bench("--messages 1", 0);
    let [expected, actual] = [directory, workspace.get_path(SERVICE_BUDGET_FILE)].map(|path| path.metadata().unwrap());
    assert_eq!((actual.uid(), actual.gid(), actual.mode() & 0o777), (expected.uid(), expected.gid(), 0o660));
}
