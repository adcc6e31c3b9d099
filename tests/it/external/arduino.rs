//! The Arduino API layer, and the example sketch.

use serde_json::json;

use super::*;

const WARNING_FLAGS: &str = "-Wall -Wextra -Werror";

/// Writes the layer, and builds it with `sketch_arguments` into the program `output_name`.
fn build_sketch(sketch_arguments: &str, output_name: &str) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    workspace.run_command("init --arduino").assert_exit_code(0);
    let command =
        format!("c++ {WARNING_FLAGS} -Igsmrig-arduino {sketch_arguments} gsmrig-arduino/*.cpp -o {output_name}");
    CommandOutput::from(workspace.make_command("sh").args(["-c", &command]).output().unwrap()).assert_exit_code(0);
    workspace
}

fn list_files(directory: &Path) -> Vec<(String, String)> {
    let list_entry = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => list_files(&path),
        path => vec![(entry.file_name().into_string().unwrap(), fs::read_to_string(path).unwrap())],
    };
    let mut files: Vec<_> = fs::read_dir(directory).unwrap().map(Result::unwrap).flat_map(list_entry).collect();
    files.sort();
    files
}

#[test]
fn init_writes_the_whole_layer_and_overwrites_nothing() {
    let workspace = TempWorkspace::new();
    workspace.run_command("init --arduino").assert_exit_code(0).assert_contains("c++ -Igsmrig-arduino");
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("rig/arduino");
    assert!(list_files(&workspace.get_path("gsmrig-arduino")) == list_files(&source_directory));
    workspace.run_command("init --arduino").assert_exit_code(2).assert_contains("never overwritten");
}

#[test]
#[ignore = "needs g++"]
fn the_api_behaves_as_on_a_board() {
    let sketch_path = quote_repository_path("tests/data/arduino/api.cpp");
    let workspace = build_sketch(&format!("-fno-builtin {sketch_path}"), "sketch");
    let target = workspace.read_file("gsmrig-arduino/sketch.toml");
    let run_with = |variables: &str| {
        workspace.write_file("gsmrig-arduino/sketch.toml", format!("{target}{variables}"));
        workspace.run_command("run --json --profile clean --messages 1 --target gsmrig-arduino/sketch.toml")
    };
    let variables = "GSMRIG_RESET_PIN = '4'\nGSMRIG_INPUTS = 'A1=700@0 2=1@60000 2=0@60001 2=1@61000'";
    assert_eq!(run_with(variables).assert_exit_code(0).parse_json()["sent"], 1);
    run_with("GSMRIG_INPUTS = '2=high'").assert_exit_code(3).assert_contains("expected PIN=VALUE@MILLISECONDS");
    run_with("GSMRIG_MODEM_SERIAL = 'UART'").assert_exit_code(3).assert_contains("expected Serial");
}

#[test]
#[ignore = "needs g++"]
fn the_example_sketch_passes_a_hostile_sweep() {
    let sketch_path = quote_repository_path("examples/alarm/alarm.ino");
    let workspace = build_sketch(&format!("-include Arduino.h -x c++ {sketch_path}"), "alarm");
    workspace.write_file("alarm.toml", include_str!("../../../examples/alarm/alarm.toml"));
    let summary = workspace.run_json("sweep --target alarm.toml --profile hostile --seed 1 --seeds 200 --messages 10");
    assert_eq!(json!([summary["scenarios"], summary["messages"]]), json!([200, 2000]));
}
