//! The status page, `/status.json` and `/metrics`.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use super::{DaemonProcess, list_logs, write_rig};
use crate::modem::{Modem, OK, OWN_NUMBER, Script, TransportKind, refuse_submission};
use crate::support::{CommandOutput, TempWorkspace};

/// Starts a daemon after one real and one simulated run, with markup in the modem model and the profile name.
fn start_daemon_with_history(workspace: &TempWorkspace) -> (DaemonProcess<'_>, Modem, String) {
    let model = format!("\r\n<script>alert(1)</script>\"\\\r\n{OK}");
    let modem = Script::new()
        .with_submission_actions([refuse_submission(42)])
        .with_response("AT+CGMM", model)
        .start(TransportKind::Pty);
    workspace.write_file("odd.toml", r#"name = "<script>\"\\\n\u001b[2J""#);
    let daemon_settings =
        "profiles = [\"bench\", \"odd.toml\"]\nevery = \"1h\"\nlisten = \"0\"\nhosts = [\"Bench.Example.org\"]";
    write_rig(workspace, &modem.port, "", daemon_settings);
    workspace.run_json("daemon --rig rig.toml --runs 1 --profile odd.toml --sim-only");
    let daemon = DaemonProcess::start(workspace, "--rig rig.toml");
    let address = get_page_address(&daemon.wait_for_status(|status| status["state"] == "idle"));
    (daemon, modem, address)
}

pub fn get_page_address(status: &Value) -> String {
    status["page"].as_str().unwrap().trim_start_matches("http://").trim_end_matches('/').to_owned()
}

fn open_connection(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// Returns the status code and the body.
fn send_request(address: &str, request: &str) -> (u16, String) {
    let mut stream = open_connection(address);
    let mut response = String::new();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn get_path(address: &str, path: &str) -> (u16, String) {
    send_request(address, &format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n"))
}

#[test]
fn page_shows_the_bench_with_numbers_redacted_and_markup_escaped() {
    let workspace = TempWorkspace::new();
    let (_daemon, _modem, address) = start_daemon_with_history(&workspace);
    assert!(address.starts_with("127.0.0.1:"));
    let [page, json, metrics] = ["/", "/status.json?x=1", "/metrics"].map(|path| get_path(&address, path).1);
    let status: Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&status["budget"]["left"], &status["totals"]["real"]["sent"]], [46, 3]);
    for expected in [
        "46 of 50 left",
        "registered",
        "dBm",
        "+44…123",
        "&lt;script&gt;alert",
        status["runs"][0]["seed"].as_str().unwrap(),
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    for line in [
        "gsmrig_budget_left 46",
        "gsmrig_modem_up 1",
        "gsmrig_runs_total{profile=\"bench\",verdict=\"pass\"} 1",
        "gsmrig_real_failures_total{cause=\"cms:42\"} 1",
        "gsmrig_real_latency_seconds_count 4",
    ] {
        assert!(metrics.lines().any(|actual| actual == line), "{line} is not in {metrics}");
    }
    let (code, report) = get_path(&address, &format!("/{}", status["runs"][0]["report"].as_str().unwrap()));
    assert!(code == 200 && report.contains("gsmrig replay"));
    assert!(!page.contains("<script") && !report.contains("<script"));
    for text in [page, json, metrics, report, workspace.run_command("status").stdout] {
        assert!(!text.contains(&OWN_NUMBER[3..]) && !text.contains('\x1b'));
    }
}

#[test]
fn server_accepts_only_reads_of_known_paths_and_hosts() {
    let workspace = TempWorkspace::new();
    let (_daemon, _modem, address) = start_daemon_with_history(&workspace);
    let log = format!("/{}", list_logs(&workspace)[0]);
    for path in ["/rig.toml", "/runs/../rig.toml", "/runs/%2e%2e/rig.toml", "/runs/", "*", &log] {
        assert_eq!(get_path(&address, path).0, 404, "{path}");
    }
    for (host, code) in
        [("localhost:1", 200), ("[::1]", 200), ("bench.example.org:80", 200), ("localhost.example.org", 403)]
    {
        assert_eq!(send_request(&address, &format!("GET / HTTP/1.1\r\nhost: {host}\r\n\r\n")).0, code, "{host}");
    }
    assert_eq!(send_request(&address, "HEAD / HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(send_request(&address, "POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n").0, 405);
    assert_eq!(send_request(&address, "\0\0\0").0, 400);
    assert_eq!(get_path(&address, &"/long".repeat(20_000)).0, 431);
}

#[test]
fn stalled_clients_block_neither_a_send_nor_another_client() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    write_rig(&workspace, &modem.port, "per_day = 0", "listen = \"localhost:0\"\nevery = \"1h\"");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    let address = get_page_address(&daemon.wait_for_status(|status| status["state"] == "waiting"));
    let mut stalled_streams: Vec<TcpStream> = (0..150).map(|_| open_connection(&address)).collect();
    stalled_streams.iter_mut().for_each(|stream| _ = stream.write_all(b"GET / HTTP/1.1\r\nX: "));
    assert_eq!(get_path(&address, "/metrics").0, 200);
    let mut evicted_response = String::new();
    _ = stalled_streams[0].read_to_string(&mut evicted_response);
    assert_eq!(evicted_response, "");

    write_rig(&workspace, &modem.port, "", "listen = \"localhost:0\"\nevery = \"1h\"");
    daemon.send_signal(Signal::HUP);
    modem.wait_until(|state| state.submissions.len() == 3);
    let mut response = String::new();
    stalled_streams[149].read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 408"), "{response}");

    write_rig(&workspace, &modem.port, "", "");
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_status(|status| status["running"] == true && status["page"].is_null());
}

#[test]
#[ignore = "needs prometheus"]
fn promtool_accepts_the_metrics() {
    let workspace = TempWorkspace::new();
    let (_daemon, _modem, address) = start_daemon_with_history(&workspace);
    workspace.write_file("metrics", get_path(&address, "/metrics").1);
    let metrics = File::open(workspace.get_path("metrics")).unwrap();
    CommandOutput::from(Command::new("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap())
        .assert_exit_code(0);
}

#[test]
#[ignore = "needs chromium"]
fn browser_renders_the_page_and_follows_its_link_to_a_report() {
    let workspace = TempWorkspace::new();
    let (_daemon, _modem, address) = start_daemon_with_history(&workspace);
    let page = crate::browser::render_dom(&workspace, &format!("http://{address}/"), &[]);
    assert_eq!(page.matches("<svg class=\"plot\"").count(), 4);
    assert!(page.contains("46 of 50 left") && !page.contains("<script"));
    let link = page.split("href=\"runs/").nth(1).unwrap().split('"').next().unwrap();
    assert!(
        crate::browser::render_dom(&workspace, &format!("http://{address}/runs/{link}"), &[]).contains("gsmrig replay")
    );
}
