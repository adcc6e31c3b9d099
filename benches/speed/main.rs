//! `cargo bench` prints the tables of `docs/performance.md`.
//! Pass `sweep`, `exhaustive`, `gateway`, `vendors`, `wire`, `daemon`, `commands`, `import`, `firmware` or `external` after `--` to select one.

mod baseline;
mod commands;
mod daemon;
mod exhaustive;
mod external;
mod firmware;
mod gateway;
mod import;
mod measure;
mod reply_loop;
mod sweep;
mod vendors;
mod wire;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    // The baseline and the library run as child processes, so that they are measured like the binary.
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["child", "baseline", scenario_count] => baseline::run_baseline(scenario_count.parse().unwrap()),
        ["child", "library", seed_count] => commands::run_library_sweep(seed_count.parse().unwrap()),
        ref selected => {
            let tables = [
                ("sweep", sweep::print_table as fn()),
                ("exhaustive", exhaustive::print_table),
                ("vendors", vendors::print_table),
                ("gateway", gateway::print_table),
                ("wire", wire::print_table),
                ("daemon", daemon::print_table),
                ("commands", commands::print_table),
                ("firmware", firmware::print_table),
                ("external", external::print_tables),
                ("import", import::print_table),
            ];
            tables
                .iter()
                .filter(|(name, _)| selected.is_empty() || selected.contains(name))
                .for_each(|(_, print_table)| print_table());
        }
    }
}
