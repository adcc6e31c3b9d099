//! Virtual time: waits of every kind, reproducibility, and programs that keep time from advancing.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::*;

fn get_simulated_seconds(summary: &Value) -> u64 {
    summary["simulated_seconds"].as_f64().unwrap() as u64
}

#[test]
fn sleeps_take_virtual_time_and_files_get_virtual_timestamps() {
    let script =
        format!("sleep 100; touch file; sleep 150; echo $(($(date +%s) - $(stat -c %Y file))) > age\n{CORRECT_SENDER}");
    let workspace = create_workspace(&script, &[""]);
    let summary = run_sender_script(&workspace, "").assert_exit_code(0).parse_json();
    assert_eq!((&summary["clock"], get_simulated_seconds(&summary)), (&json!("virtual"), 250));
    assert_eq!(workspace.read_file("age"), "150\n");
}

#[test]
fn seed_decides_random_bytes_process_ids_and_thread_order() {
    let script = format!(
        "for name in a b c d e; do echo $name >> order & done; wait\n\
        echo $$ $(od -An -N4 -tu4 /dev/urandom) $(grep stack /proc/self/maps) $(cat order) > values; rm order\n{CORRECT_SENDER}"
    );
    let workspace = create_workspace(&script, &[""]);
    let run_seed = |seed: u32| {
        let summary = run_sender_script(&workspace, &format!("--seed {seed}")).assert_exit_code(0).parse_json();
        (workspace.read_file("values"), summary["digest"].to_string())
    };
    let results: Vec<_> = (1..=6).map(run_seed).collect();
    assert_eq!(results, (1..=6).map(run_seed).collect::<Vec<_>>());
    let orders: BTreeSet<_> = results.iter().map(|(values, _)| values.rsplit_once(']').unwrap().1).collect();
    assert!(orders.len() > 1, "{orders:?}");
}

#[test]
fn digest_excludes_other_output() {
    let get_digest = |text: &str| {
        let workspace = create_workspace(&format!("echo {text}\n{CORRECT_SENDER}"), &["'cms:42'"]);
        run_sender_script(&workspace, "").assert_exit_code(0).parse_json()["digest"].clone()
    };
    assert_eq!(get_digest("one"), get_digest("other"));
}

#[test]
fn resend_after_the_last_verdict_is_observed() {
    for resend in ["sleep 30; submit 1", "(sleep 30; submit 1) &"] {
        let workspace = create_workspace(&format!("{CORRECT_SENDER}; {resend}"), &[""]);
        assert_eq!(
            get_failed_properties(&run_sender_script(&workspace, "").assert_exit_code(1).parse_json()),
            ["no-resend"]
        );
        run_sender_script(&workspace, "--observe-for 20s").assert_exit_code(0);
    }
}

#[test]
fn replay_with_the_program_compares_the_traffic() {
    let workspace = create_workspace(CORRECT_SENDER, &["'cms:42'", ""]);
    let digest =
        run_sender_script(&workspace, "--log a.jsonl --observe-for 1h").assert_exit_code(0).parse_json()["digest"]
            .clone();
    let summary = workspace.run_json("replay a.jsonl -- sh sender.sh");
    assert_eq!((&summary["replay"], &summary["digest"]), (&json!("exact"), &digest));

    workspace.write_file("sender.sh", format!("{MODEM_FUNCTIONS}\nask AT+CSQ\n{CORRECT_SENDER}"));
    let summary = workspace.run_command("--json replay a.jsonl -- sh sender.sh").assert_exit_code(1).parse_json();
    assert_eq!(summary["replay"], "diverged");
    assert!(summary["divergence"]["replayed"].as_str().unwrap().contains("AT+CSQ"), "{summary}");
    assert_eq!(workspace.run_json("replay a.jsonl --outcomes -- sh sender.sh")["replay"], "outcomes");
}

#[test]
fn hang_is_found_and_shrunk() {
    let faults = ["", "'urc'", "'reply-lost'", "", "'cms:42'"];
    let workspace =
        create_workspace("send() { while [ $id = 2 ]; do sleep 60; done; claim $id unknown; }; each", &faults);
    let summary = workspace.run_json("shrink case.toml --allow progress -- sh sender.sh");
    assert_eq!((&summary["messages"], &summary["violations"][0]["property"]), (&json!(2), &json!("settled")));
}

#[test]
fn busy_loop_with_system_calls_gets_a_verdict() {
    let workspace = create_workspace("while test -e .; do :; done", &[""]);
    run_sender_script(&workspace, "--deadline 100ms")
        .assert_exit_code(1)
        .assert_contains("the deadline of 100ms passed");
}

#[test]
fn loop_on_a_lost_port_runs_until_its_deadline() {
    let workspace = create_workspace("submit 1; while :; do read -r _ <&3; done", &["'unplug:1h'"]);
    run_sender_script(&workspace, "--deadline 20m").assert_exit_code(1).assert_contains("the deadline of 20m passed");
}

#[test]
fn endless_forks_end_with_an_error() {
    let workspace = create_workspace("while :; do sleep 600 & done", &[""]);
    run_sender_script(&workspace, "").assert_exit_code(3).assert_contains("`sh` forks without end");
    assert_eq!(find_processes(&workspace), []);
}

#[test]
fn call_that_is_not_modelled_follows_the_wall_clock() {
    let workspace =
        create_workspace(&format!("mkfifo pipe; echo text > pipe & cat pipe; rm pipe\n{CORRECT_SENDER}"), &[""]);
    run_sender_script(&workspace, "")
        .assert_exit_code(0)
        .assert_contains("this run is not reproducible")
        .assert_contains("the system call `openat`");
}

#[test]
#[ignore = "waits 20 s for the watchdog"]
fn spin_without_system_calls_ends_with_an_error() {
    let workspace = create_workspace("while :; do :; done", &[""]);
    workspace
        .run_command("sweep --scenario case.toml --jobs 1 -- sh sender.sh")
        .assert_exit_code(3)
        .assert_contains("`sh` spins");
    assert_eq!(find_processes(&workspace), []);
}

#[test]
#[ignore = "waits 20 s for the watchdog"]
fn endless_block_in_a_call_that_is_not_modelled_ends_with_an_error() {
    let workspace = create_workspace("mkfifo pipe; cat pipe", &[""]);
    run_sender_script(&workspace, "")
        .assert_exit_code(3)
        .assert_contains("`cat` has been blocked")
        .assert_contains("`openat`");
    assert_eq!(find_processes(&workspace), []);
}

#[test]
#[ignore = "waits 20 s for the watchdog"]
fn livelock_ends_with_an_error() {
    let workspace = create_workspace("while :; do echo > /dev/null; done", &[""]);
    run_sender_script(&workspace, "--deadline 300d").assert_exit_code(3).assert_contains("`sh` is in a livelock");
}

#[test]
#[ignore = "needs strace"]
fn refused_tracing_falls_back_to_the_wall_clock() {
    let workspace = create_workspace(CORRECT_SENDER, &[""]);
    // A process can have only one tracer.
    let run_traced = |flags: &str| {
        let arguments = format!("--json run --scenario case.toml {flags} -- sh sender.sh");
        CommandOutput::from(workspace.wrap_command(&["strace", "-f", "-o", "/dev/null"], &arguments).output().unwrap())
    };
    assert_eq!(
        run_traced("").assert_exit_code(0).assert_contains("virtual time is unavailable").parse_json()["clock"],
        "wall"
    );
    run_traced("--clock virtual").assert_exit_code(2).assert_contains("does not let gsmrig trace");
}

#[test]
#[ignore = "needs python3"]
fn every_kind_of_wait_takes_its_virtual_time() {
    let script =
        format!("python3 {} || exit 1\n{CORRECT_SENDER}", quote_repository_path("tests/data/senders/waits.py"));
    let summary =
        run_sender_script(&create_workspace(&script, &[""]), "--deadline 1d").assert_exit_code(0).parse_json();
    assert!(get_simulated_seconds(&summary) > 200 && !summary.to_string().contains("not reproducible"), "{summary}");
}

/// Runs `client`, a Python program that creates the file `waiting` and then waits with a timeout of 200 s.
/// `release` ends its wait from outside the process tree. Returns the summary.
fn run_client_until_released(client: &str, prepare: impl FnOnce(&TempWorkspace) -> File, release: fn(File)) -> Value {
    let workspace = create_workspace(&format!("python3 client.py || exit 1\n{CORRECT_SENDER}"), &[""]);
    workspace.write_file("client.py", format!("import fcntl, os, select, signal, time\nsignal.alarm(200)\n{client}\n"));
    let file = prepare(&workspace);
    thread::scope(|scope| {
        scope.spawn(|| {
            crate::support::wait_until("the client", || workspace.get_path("waiting").exists().then_some(()));
            thread::sleep(Duration::from_millis(500));
            release(file);
        });
        run_sender_script(&workspace, "--deadline 1h").assert_exit_code(0).parse_json()
    })
}

#[test]
#[ignore = "needs python3"]
fn time_does_not_jump_during_a_wait_for_an_external_lock_or_fifo() {
    let lock_file = |workspace: &TempWorkspace| {
        let file = File::create(workspace.get_path("shared")).unwrap();
        file.lock().unwrap();
        file
    };
    let polling_loop =
        "while True:\n try: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB); break\n except OSError: time.sleep(0.1)";
    for wait in ["fcntl.flock(file, fcntl.LOCK_EX)", polling_loop] {
        let client = format!("file = open('shared'); open('waiting', 'w')\n{wait}");
        let summary = run_client_until_released(&client, lock_file, drop);
        assert!(get_simulated_seconds(&summary) < 150, "{summary}");
    }
    let open_fifo = |workspace: &TempWorkspace| {
        rustix::fs::mkfifoat(rustix::fs::CWD, workspace.get_path("fifo"), 0o600.into()).unwrap();
        // File times have the resolution of the kernel's tick.
        thread::sleep(Duration::from_millis(20));
        File::options().read(true).write(true).open(workspace.get_path("fifo")).unwrap()
    };
    for wait in ["os.read(fifo, 1)", "assert select.select([fifo], [], [], 190)[0]"] {
        let client = format!("fifo = os.open('fifo', os.O_RDWR); open('waiting', 'w')\n{wait}");
        let summary = run_client_until_released(&client, open_fifo, |mut fifo| fifo.write_all(b"x").unwrap());
        assert!(get_simulated_seconds(&summary) < 150, "{summary}");
    }
}

#[test]
#[ignore = "needs flock"]
fn a_lock_within_the_process_tree_keeps_virtual_time() {
    let script = format!("flock shared sleep 20 & sleep 1; flock shared true\n{CORRECT_SENDER}");
    let summary = run_sender_script(&create_workspace(&script, &[""]), "").assert_exit_code(0).parse_json();
    assert_eq!(get_simulated_seconds(&summary), 20);
    assert!(!summary.to_string().contains("not reproducible"), "{summary}");
}

#[test]
#[ignore = "needs python3"]
fn time_does_not_jump_during_a_wait_for_an_external_server() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let waits = [
        "connection.recv(1)",
        "poller = select.epoll(); poller.register(connection, select.EPOLLIN); assert poller.poll(200)",
        "while not select.select([connection], [], [], 0)[0]: time.sleep(0.05)",
    ];
    let server = thread::spawn(move || {
        for mut stream in listener.incoming().take(waits.len()).map(Result::unwrap) {
            BufReader::new(&stream).read_line(&mut String::new()).unwrap();
            thread::sleep(Duration::from_millis(300));
            stream.write_all(b"row").unwrap();
        }
    });
    for wait in waits {
        let workspace = create_workspace(&format!("python3 client.py || exit 1; sleep 1000\n{CORRECT_SENDER}"), &[""]);
        let connect =
            format!("connection = socket.create_connection(('127.0.0.1', {port}), 200); connection.send(b'query\\n')");
        workspace.write_file("client.py", format!("import select, socket, time\n{connect}\n{wait}\n"));
        let output = run_sender_script(&workspace, "--deadline 1h").assert_exit_code(0);
        let summary = output
            .assert_contains("this run is not reproducible")
            .assert_contains(&format!("waited for 127.0.0.1:{port}"))
            .parse_json();
        assert!((1000..1150).contains(&get_simulated_seconds(&summary)), "{summary}");
    }
    server.join().unwrap();
}
