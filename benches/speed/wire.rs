//! Performance over a pseudo-terminal and TCP: the rig's delay as a host, and its throughput as a modem.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Instant;

use gsmrig::pdu::{Alphabet, Submit, UserData};

use crate::measure::{RECIPIENT, Workspace, get_median, measure_medians, retry_until_ok};
use crate::reply_loop::{open_raw_terminal, run_reply_loop, serve_on_pty};

const SEND_COUNT: u64 = 10_000;
pub const INSTANT_PROFILE: &str = "[send]\nlatency = '0s'";

pub fn print_table() {
    print_host_delays();
    let [pty, tcp, bare_pty, bare_tcp] = measure_medians(|| {
        [measure_server_on_pty(), measure_server_on_tcp(), measure_reply_loop_on_pty(), measure_reply_loop_on_tcp()]
    });
    println!("| Sends a second | `gsmrig serve` | Bare reply loop | Ratio |\n|---|---|---|---|");
    for (name, served, bare) in [("pseudo-terminal", pty, bare_pty), ("TCP", tcp, bare_tcp)] {
        println!("| {name} | {served:.0} | {bare:.0} | {:.0}% |", 100.0 * served / bare);
    }
    println!();
}

fn print_host_delays() {
    let measure_rig_delay = |gap: &str, message_count: u32| {
        let workspace = Workspace::new();
        workspace.write_rig(gap);
        get_median(
            serve_on_pty(&workspace.get_path("modem"), || {
                workspace
                    .run_gsmrig(&format!("run --rig rig.toml --alphabet ascii --length 160 --messages {message_count}"))
            })
            .1,
        )
    };
    let has_peer =
        Command::new("python3").args(["-c", "import gsmmodem"]).output().is_ok_and(|output| output.status.success());
    let [without_gap, with_gap, peer] = measure_medians(|| {
        [
            measure_rig_delay("0s", 300),
            measure_rig_delay("20ms", 30),
            if has_peer { measure_gsmmodem_delay(300) } else { f64::NAN },
        ]
    });
    println!("| Host | Its delay per message | Against python-gsmmodem |\n|---|---|---|");
    match has_peer {
        true => println!("| python-gsmmodem | {:.3} ms | 1.00x |", peer * 1e3),
        false => println!("| python-gsmmodem | not measured: `pip install python-gsmmodem-new` | |"),
    }
    println!("| gsmrig, `command_gap = \"0s\"` | {:.3} ms | {:.2}x |", without_gap * 1e3, without_gap / peer);
    println!("| gsmrig, the default gap of 20 ms | {:.3} ms | |\n", with_gap * 1e3);
}

fn measure_gsmmodem_delay(message_count: u32) -> f64 {
    let workspace = Workspace::new();
    let format_line = |id| format!("{}\n", serde_json::json!({ "id": id, "to": RECIPIENT, "text": generate_text(id) }));
    workspace.write_file("messages", &(1..=message_count.into()).map(format_line).collect::<String>());
    let mut command = Command::new("python3");
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/gsmmodem_sender.py"))
        .env("GSMRIG_PORT", workspace.get_path("modem"));
    command.stdin(File::open(workspace.get_path("messages")).unwrap());
    get_median(serve_on_pty(&workspace.get_path("modem"), || workspace.spawn_process(command).wait_for_exit()).1)
}

fn generate_text(number: u64) -> String {
    format!("{number:x<160}")
}

/// Sends `send_count` distinct messages, each in two round trips, and returns the rate per second.
pub fn measure_send_rate(mut stream: impl Read + Write, send_count: u64) -> f64 {
    let mut exchange_bytes = |bytes: &[u8], end: &[u8]| {
        stream.write_all(bytes).unwrap();
        let mut reply = [0; 1024];
        let mut length = 0;
        while !reply[..length].ends_with(end) {
            length += Some(stream.read(&mut reply[length..]).unwrap()).filter(|&count| count > 0).expect("a reply");
        }
    };
    exchange_bytes(b"ATE0\r", b"OK\r\n");
    let to = RECIPIENT.parse().unwrap();
    let start_time = Instant::now();
    for number in 0..send_count {
        let mut body = Vec::new();
        let length =
            Submit::new(to, UserData::text(&generate_text(number), Alphabet::Gsm7, None).unwrap()).write_hex(&mut body);
        body.push(0x1a);
        exchange_bytes(format!("AT+CMGS={length}\r").as_bytes(), b"> ");
        exchange_bytes(&body, b"OK\r\n");
    }
    send_count as f64 / start_time.elapsed().as_secs_f64()
}

fn measure_server(endpoint_flags: &str, client: impl FnOnce(&Workspace) -> f64) -> f64 {
    let workspace = Workspace::new();
    workspace.write_file("instant.toml", INSTANT_PROFILE);
    let server = workspace.start_gsmrig(&format!("serve --profile instant.toml {endpoint_flags}"));
    let rate = client(&workspace);
    server.stop_process();
    rate
}

fn measure_server_on_pty() -> f64 {
    measure_server("--pty modem", |workspace| {
        measure_send_rate(retry_until_ok(|| open_raw_terminal(&workspace.get_path("modem"))), SEND_COUNT)
    })
}

fn measure_server_on_tcp() -> f64 {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    measure_server(&format!("--tcp {address}"), |_| {
        measure_send_rate(disable_nagle(retry_until_ok(|| TcpStream::connect(address))), SEND_COUNT)
    })
}

fn measure_reply_loop_on_pty() -> f64 {
    let workspace = Workspace::new();
    serve_on_pty(&workspace.get_path("modem"), || {
        measure_send_rate(open_raw_terminal(&workspace.get_path("modem")).unwrap(), SEND_COUNT)
    })
    .0
}

fn measure_reply_loop_on_tcp() -> f64 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = disable_nagle(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    std::thread::spawn(move || run_reply_loop(disable_nagle(listener.accept().unwrap().0)));
    measure_send_rate(client, SEND_COUNT)
}

fn disable_nagle(stream: TcpStream) -> TcpStream {
    stream.set_nodelay(true).unwrap();
    stream
}
