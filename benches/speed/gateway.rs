//! Sweeps of the example gateway, which has crashes, inbound messages and delivery claims.

use crate::measure::Workspace;

pub fn print_table() {
    let workspace = Workspace::new();
    workspace.write_file("gateway.toml", include_str!("../../examples/gateway.toml"));
    workspace.write_file("gateway.py", include_str!("../../examples/gateway.py"));
    workspace.write_file("sender.py", include_str!("../../examples/sender.py"));
    println!("| Sweep of the example gateway | Scenarios | Time | Peak memory |\n|---|---|---|---|");
    for flags in [
        "--profile hostile --exhaustive 1",
        "--profile hostile --exhaustive 2",
        "--profile hostile --messages 10 --seeds 40",
        "--profile power-loss --messages 10 --seeds 40",
    ] {
        let sweep = workspace.run_gsmrig(&format!("sweep --json --seed 1 --target gateway.toml {flags}"));
        println!(
            "| `{flags}` | {} | {:.1} s | {:.0} MB |",
            sweep.get_count("scenarios"),
            sweep.seconds,
            sweep.megabytes
        );
    }
    println!();
}
