//! The example gateway passes, and a sweep finds and shrinks each defect that is planted in it.

use super::*;

fn read_example(name: &str) -> String {
    fs::read_to_string(format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Copies the gateway into a new workspace, with each of `replacements` applied to its source.
fn create_gateway(replacements: &[(&str, &str)]) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    for name in ["gateway.toml", "sender.py"] {
        workspace.write_file(name, read_example(name));
    }
    let apply_replacement = |source: String, &(original, replacement): &(&str, &str)| {
        assert_eq!(source.matches(original).count(), 1, "{original}");
        source.replace(original, replacement)
    };
    workspace.write_file("gateway.py", replacements.iter().fold(read_example("gateway.py"), apply_replacement));
    workspace
}

/// Asserts that a sweep with `flags` finds a violation of `property`, in a case of at most two messages that the
/// correct gateway passes.
fn assert_defect_found(property: &str, flags: &str, replacements: &[(&str, &str)]) {
    let workspace = create_gateway(replacements);
    let command = format!("--json sweep --target gateway.toml --seed 1 --messages 10 --fail-fast {flags}");
    let summary = workspace.run_command(&command).assert_exit_code(1).parse_json();
    let groups = summary["failure_groups"].as_array().unwrap();
    let group = groups.iter().find(|group| group["property"] == property).unwrap_or_else(|| panic!("{groups:?}"));
    let case = group["case"].as_str().unwrap();
    assert!(case.matches("[[message]]").count() + case.matches("[[incoming]]").count() <= 2, "{case}");
    let correct_workspace = create_gateway(&[]);
    correct_workspace.write_file("case.toml", case);
    correct_workspace.run_json("run --target gateway.toml --scenario case.toml");
}

macro_rules! define_defect_tests {
    ($($test:ident: $property:literal, $flags:literal, $($original:literal => $replacement:literal),+;)*) => {$(
        #[test]
        #[ignore = "needs python3"]
        fn $test() {
            assert_defect_found($property, $flags, &[$(($original, $replacement)),+]);
        }
    )*};
}

define_defect_tests! {
    an_outbox_in_memory_is_found: "no-loss", "--profile power-loss",
        "sqlite3.connect(database_path)" => "sqlite3.connect(':memory:')";
    an_interrupted_attempt_that_is_never_resumed_is_found: "no-loss", "--profile power-loss",
        "is_uncertain=True)" => "is_uncertain=True, due_time=None)",
        "state = 'queued' ORDER BY" => "state = 'queued' AND due_time IS NOT NULL ORDER BY";
    a_reply_to_each_listing_of_a_command_is_found: "reply-once", "--profile hostile --allow receive-once",
        "elif is_new and tpdu[0] & 3 == 0" => "elif tpdu[0] & 3 == 0";
    a_reply_that_is_never_retried_is_found: "reply-once", "--profile flaky",
        ">= MAX_ATTEMPTS:" => ">= (MAX_ATTEMPTS if message['client_id'] else 1):";
    parts_joined_in_their_order_of_arrival_are_found: "receive-once", "--profile flaky",
        "ORDER BY sequence" => "ORDER BY rowid";
    a_report_of_each_listing_of_a_message_is_found: "receive-once", "--profile hostile --allow reply-once",
        "elif is_new and tpdu[0] & 3 == 0" => "elif tpdu[0] & 3 == 0";
    a_store_that_is_never_emptied_is_found: "receive-once", "--profile flaky --allow reply-once",
        "AT+CMGD={int(fields[1])}" => "AT";
    an_ignored_report_status_is_found: "no-false-delivered", "--profile hostile",
        "(status == 0, tpdu[1]" => "(True, tpdu[1]";
    a_report_that_is_credited_to_every_part_is_found: "no-false-delivered", "--profile hostile",
        "WHERE reference = ? AND" => "WHERE ? IS NOT NULL AND is_delivered IS NULL AND";
    a_long_backoff_is_found: "send-delay", "--profile flaky --max-send-delay 3m",
        "min(2 ** message[\"attempt_count\"], MAX_BACKOFF)" => "240";
    an_outbox_that_waits_after_a_restart_is_found: "send-delay", "--profile power-loss --max-send-delay 3m",
        "self.next_poll_time = 0.0" => "self.next_poll_time = time.sleep(240 * self.has_pending_work()) or 0.0";
}

#[test]
#[ignore = "needs python3"]
fn the_example_gateway_passes_hostile_and_power_loss() {
    let workspace = create_gateway(&[]);
    let summary = workspace.run_json("sweep --target gateway.toml --profile hostile --seed 1 --seeds 40 --messages 10");
    for property in ["reply-once", "receive-once", "no-false-delivered"] {
        assert_eq!(summary["properties"][property], "pass");
    }
    let command =
        "sweep --target gateway.toml --profile power-loss --seed 1 --seeds 40 --messages 10 --max-send-delay 3m";
    assert_eq!(workspace.run_json(command)["properties"]["no-loss"], "pass");
}

#[test]
#[ignore = "needs python3"]
fn a_stale_reference_after_a_wrap_gives_a_false_claim() {
    let profile = "[delivery]\nloss = 0.3\nreport_loss = 0.3\nreport_duplication = 0.2\nreport_delay = { median = '5s', p99 = '1m' }";
    let command = "--json run --target gateway.toml --profile lossy.toml --seed 1 --messages 300 --length 20";
    for (timeout, expected_properties) in
        [("REPORT_TIMEOUT = 300", &[][..]), ("REPORT_TIMEOUT = 3000", &["no-false-delivered"])]
    {
        let workspace = create_gateway(&[("REPORT_TIMEOUT = 300", timeout)]);
        workspace.write_file("lossy.toml", profile);
        assert_eq!(get_failed_properties(&workspace.run_command(command).parse_json()), expected_properties);
    }
}
