//! One seed gives one run, for real programs and language runtimes.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use super::*;

const RUN_COUNT: usize = 20;
const WORKER_COUNT: usize = 2;
const SHORT_TEXTS: &str = "--alphabet ascii --length 1..70";

/// Runs `sender` twenty times, half of them as an unprivileged user, on `WORKER_COUNT` threads.
fn assert_one_digest(workspace: &TempWorkspace, profile: &str, sender: &str) {
    let arguments = format!("--json run --profile {profile} --seed 3 --messages 4 {sender}");
    // This also copies the binary, and lets the unprivileged user write to the directory.
    drop(workspace.make_unprivileged_command(""));
    // Python lists the directory of its script, so that must stay the same between runs.
    fs::create_dir(workspace.get_path("logs")).unwrap();
    fs::set_permissions(workspace.get_path("logs"), fs::Permissions::from_mode(0o777)).unwrap();
    let run_once = |index: usize| {
        let arguments = arguments.replacen("run", &format!("run --log logs/{index}.jsonl"), 1);
        let mut command = if index < RUN_COUNT / 2 {
            workspace.make_gsmrig_command(&arguments)
        } else {
            workspace.make_unprivileged_command(&arguments)
        };
        // Version managers put interpreters and shell wrappers in the home directory of one user.
        let output = CommandOutput::from(command.env("PATH", "/usr/local/bin:/usr/bin:/bin").output().unwrap());
        let summary = output.parse_json();
        assert!(summary["clock"] == "virtual" && summary["submissions"].as_u64() > Some(0), "{output:?}");
        (index < RUN_COUNT / 2, summary["digest"].to_string())
    };
    // Runs of one seed have equal process ids, which smstools uses in a file name in /tmp, so the users run serially.
    let mut digests = BTreeSet::new();
    for indices in [0..RUN_COUNT / 2, RUN_COUNT / 2..RUN_COUNT] {
        thread::scope(|scope| {
            let spawn_worker = |offset| {
                let worker_indices = indices.clone().skip(offset).step_by(WORKER_COUNT);
                scope.spawn(move || worker_indices.map(run_once).collect::<Vec<_>>())
            };
            let workers: Vec<_> = (0..WORKER_COUNT).map(spawn_worker).collect();
            digests.extend(workers.into_iter().flat_map(|worker| worker.join().unwrap()));
        });
    }
    assert_eq!(digests.len(), 2, "one digest for each user: {digests:?}");
}

/// Copies `source_name` to a new workspace, runs `build_command` there, and checks `command`.
fn assert_sender_is_deterministic(source_name: &str, build_command: &str, command: &str) {
    let workspace = TempWorkspace::new();
    fs::copy(
        format!("{}/tests/data/senders/{source_name}", env!("CARGO_MANIFEST_DIR")),
        workspace.get_path(source_name),
    )
    .unwrap();
    assert!(
        Command::new("sh").args(["-c", build_command]).current_dir(workspace.get_path("")).status().unwrap().success()
    );
    assert_one_digest(&workspace, "hostile", &format!("{SHORT_TEXTS} -- {command}"));
}

fn assert_target_is_deterministic(name: &str) {
    assert_one_digest(&TempWorkspace::new(), "mixed-errors", &format!("--target {name}"));
}

macro_rules! define_tests {
    ($($name:ident, $reason:literal: $body:expr;)*) => {$(
        #[test]
        #[ignore = $reason]
        fn $name() {
            $body
        }
    )*};
}

define_tests! {
    gammu_gives_one_digest, "needs gammu": assert_target_is_deterministic("gammu");
    gammu_smsd_gives_one_digest, "needs gammu-smsd": assert_target_is_deterministic("gammu-smsd");
    smstools_gives_one_digest, "needs smstools": assert_target_is_deterministic("smstools");
    kannel_gives_one_digest, "needs kannel": assert_target_is_deterministic("kannel");
    gnokii_gives_one_digest, "needs gnokii-cli": assert_target_is_deterministic("gnokii");
    modemmanager_gives_one_digest, "needs modemmanager and dbus":
        assert_target_is_deterministic("modemmanager");
    threaded_python_gives_one_digest, "needs python3":
        assert_sender_is_deterministic("threaded_sender.py", ":", "python3 threaded_sender.py");
    node_gives_one_digest, "needs node": assert_sender_is_deterministic("sender.mjs", ":", "node sender.mjs");
    static_go_gives_one_digest, "needs go":
        assert_sender_is_deterministic("sender.go", "CGO_ENABLED=0 go build -o sender sender.go", "./sender");
    dynamic_c_gives_one_digest, "needs a C compiler":
        assert_sender_is_deterministic("sender.c", "cc -O2 -o sender sender.c", "./sender");
    static_c_gives_one_digest, "needs a C compiler and a static libc":
        assert_sender_is_deterministic("sender.c", "cc -O2 -static -o sender sender.c", "./sender");
}
