//! Stock programs receive a message and a delivery report from the served modem.

use std::fs;
use std::process::{Command, Stdio};

use super::create_instant_workspace;
use crate::served::{RECIPIENT, ServeProcess};
use crate::support::{ChildGuard, wait_until};

/// The daemons fork helpers, which must end with them.
struct Daemon(ChildGuard);

impl Daemon {
    fn start(served: &ServeProcess, program: &str, arguments: &[&str]) -> Daemon {
        let path = which::which_in(program, Some("/usr/local/bin:/usr/bin:/usr/sbin"), "/").unwrap();
        let mut command = Command::new(path);
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
            .args(arguments)
            .current_dir(served.workspace.get_directory())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Daemon(ChildGuard(command.spawn().unwrap()))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0.0),
            rustix::process::Signal::KILL,
        );
    }
}

fn start_on_terminal() -> ServeProcess {
    let mut served = ServeProcess::start(create_instant_workspace(), "--pty modem --profile profile.toml");
    served.write_stdin("+447700900456 valve 7 is open\n");
    served.wait_for_output("incoming from");
    served
}

fn read_directory_files(served: &ServeProcess, directory: &str) -> String {
    let files = fs::read_dir(served.workspace.get_path(directory)).unwrap();
    files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect()
}

const GAMMU_CONFIG: &str = "[gammu]\ndevice = modem\nconnection = at115200\n";

#[test]
#[ignore = "needs gammu"]
fn gammu_receives_a_message_and_a_delivery_report() {
    let mut served = start_on_terminal();
    served.workspace.write_file("gammurc", GAMMU_CONFIG);
    // The command-line tool does not configure the modem to store reports.
    served.connect_configured().send_command("AT+CNMI=0,0,0,2\r", "|OK|");
    let run_gammu = |arguments: &[&str]| {
        let mut command = Command::new("gammu");
        command
            .args(["-c", "gammurc"])
            .args(arguments)
            .current_dir(served.workspace.get_directory())
            .env("LC_ALL", "C");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    run_gammu(&["sendsms", "TEXT", RECIPIENT, "-report", "-text", "close it"]);
    let listing = run_gammu(&["getallsms"]);
    assert!(
        ["valve 7 is open", "SMS status report", "Delivered"].iter().all(|text| listing.contains(text)),
        "{listing}"
    );
    served.stop().assert_exit_code(0).assert_contains(": close it");
}

#[test]
#[ignore = "needs gammu-smsd"]
fn gammu_smsd_receives_a_message_and_a_delivery_report() {
    let mut served = start_on_terminal();
    let settings = "[smsd]\nservice = files\nlogfile = smsd.log\ninboxpath = inbox/\noutboxpath = outbox/\n\
        sentsmspath = sent/\nerrorsmspath = error/\ndeliveryreport = sms\ncommtimeout = 1\nreceivefrequency = 1\n";
    served.workspace.write_file("smsdrc", format!("{GAMMU_CONFIG}{settings}"));
    ["inbox", "sent", "error"]
        .iter()
        .for_each(|directory| fs::create_dir(served.workspace.get_path(directory)).unwrap());
    served.workspace.write_file(&format!("outbox/OUT{RECIPIENT}.txt"), "close it");
    let daemon = Daemon::start(&served, "gammu-smsd", &["-c", "smsdrc"]);
    for text in ["valve 7 is open", "Delivered"] {
        wait_until(text, || read_directory_files(&served, "inbox").contains(text).then_some(()));
    }
    drop(daemon);
    served.stop().assert_exit_code(0).assert_contains(": close it");
}

#[test]
#[ignore = "needs smstools"]
fn smstools_receives_a_message_and_a_delivery_report() {
    let mut served = start_on_terminal();
    let workspace_path = served.workspace.get_directory().display();
    let directories = ["outgoing", "checked", "incoming", "sent", "failed"];
    directories.iter().for_each(|directory| fs::create_dir(served.workspace.get_path(directory)).unwrap());
    let paths: String = directories
        .iter()
        .chain(&["logfile", "infofile", "pidfile"])
        .map(|key| format!("{key} = {workspace_path}/{key}\n"))
        .collect();
    let device =
        format!("[GSM1]\ndevice = {workspace_path}/modem\nincoming = yes\nreport = yes\ninit = AT+CNMI=2,0,0,2,1\n");
    served.workspace.write_file("smsd.conf", format!("devices = GSM1\ndelaytime = 1\n{paths}{device}"));
    served.workspace.write_file("outgoing/first", format!("To: {RECIPIENT}\n\nclose it"));
    let daemon = Daemon::start(&served, "smsd", &["-t", &format!("-c{workspace_path}/smsd.conf")]);
    for text in ["valve 7 is open", "Status: 0,Ok"] {
        wait_until(text, || read_directory_files(&served, "incoming").contains(text).then_some(()));
    }
    drop(daemon);
    served.stop().assert_exit_code(0).assert_contains(": close it");
}
