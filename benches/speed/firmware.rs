//! A host-built sketch that busy-waits on `millis()`, under virtual time.

use std::process::Command;

use crate::measure::{Workspace, measure_medians};

const MESSAGE_COUNT: u32 = 2000;

pub fn print_table() {
    let workspace = Workspace::new();
    workspace.run_gsmrig("init --arduino");
    workspace.write_file("alarm.ino", include_str!("../../examples/alarm/alarm.ino"));
    workspace.write_file("alarm.toml", include_str!("../../examples/alarm/alarm.toml"));
    let mut build_command = Command::new("sh");
    build_command
        .args(["-c", "c++ -Igsmrig-arduino -include Arduino.h -x c++ alarm.ino gsmrig-arduino/*.cpp -o alarm"]);
    workspace.spawn_process(build_command).wait_for_exit();

    println!("| Profile | Sends per CPU second |\n|---|---|");
    for profile in ["clean", "sim800l"] {
        let arguments =
            format!("--json run --target alarm.toml --profile {profile} --seed 1 --messages {MESSAGE_COUNT}");
        let [rate] = measure_medians(|| {
            let run = workspace.run_gsmrig(&arguments);
            [run.get_count("submissions") / run.cpu_seconds]
        });
        println!("| `{profile}` | {rate:.0} |");
    }
}
