//! The cost of the vendors' command tables in the built-in sweep.

use crate::measure::{Workspace, measure_medians};

const VENDORS: [&str; 4] = ["generic", "sim800", "quectel", "telit"];

pub fn print_table() {
    let workspace = Workspace::new();
    let rates = measure_medians(|| {
        VENDORS.map(|vendor| {
            workspace.write_file("vendor.toml", &format!("extends = 'flaky'\n[modem]\nvendor = '{vendor}'\n"));
            let measurement = workspace.run_gsmrig(
                "sweep --json --seed 1 --profile vendor.toml --messages 50 --alphabet ascii --length 160 --seeds 10000 --jobs 1",
            );
            measurement.get_count("attempts") / measurement.cpu_seconds
        })
    });
    println!("| `modem.vendor` | Attempts per CPU second | Against `generic` |\n|---|---|---|");
    for (vendor, rate) in VENDORS.into_iter().zip(rates) {
        println!("| `{vendor}` | {:.2} million | {:.2}x |", rate / 1e6, rate / rates[0]);
    }
    println!();
}
