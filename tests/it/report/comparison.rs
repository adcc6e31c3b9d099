//! Reports on several modems, and `report --by`.

use super::*;

/// Runs `message_count` messages on a modem that refuses each submission for whose index `is_refused` holds.
fn run_modem(
    workspace: &TempWorkspace,
    name: &str,
    firmware: &str,
    message_count: usize,
    is_refused: fn(usize) -> bool,
) {
    let modem = Script::new()
        .with_response("AT+CGMR", format!("\r\n{firmware}\r\n\r\nOK\r\n"))
        .with_response("AT+COPS?", "\r\n+COPS: 0,0,\"=Test<b>net\"\r\n\r\nOK\r\n")
        .on_submission(move |state| {
            if is_refused(state.submissions.len() - 1) { refuse_submission(42) } else { accept_submission() }
        })
        .start(TransportKind::Pty);
    let port = &modem.port;
    let guard = format!("guard = {{ per_run = 1000, per_day = 1000, recipients = ['{OWN_NUMBER}'] }}");
    workspace.write_file("rig.toml", format!("{guard}\n[modems.{name}]\nport = '{port}'\ncommand_gap = '0s'"));
    workspace.run_json(&format!("run --rig rig.toml --modem {name} --messages {message_count} --max-attempts 1 --length 10 --log runs/{name}.jsonl"));
}

fn list_failure_counts(report: &Value) -> Value {
    let describe_group = |group: &Value| {
        json!([group["name"], group["failed_submissions"]["count"], group["failed_submissions"]["trials"]])
    };
    report["groups"].as_array().unwrap().iter().map(describe_group).collect()
}

#[test]
fn a_modem_with_four_times_the_failures_stands_out_by_default() {
    let workspace = TempWorkspace::new();
    run_modem(&workspace, "left", "R1.0", 100, |index| index % 12 == 11);
    run_modem(&workspace, "middle", "R2.0", 100, |index| index % 3 == 2);
    run_modem(&workspace, "right", "R1.0", 100, |index| index % 10 == 9);
    workspace.run_json("run --seed 1 --profile clean --messages 5 --length 10 --log runs/simulated.jsonl");

    let report = workspace.run_json("report runs --html r.html --csv r.csv");
    assert_eq!(
        list_failure_counts(&report),
        json!([["left", 8, 100], ["middle", 33, 100], ["right", 10, 100], ["simulated", 0, 5]])
    );
    let finding =
        "middle has significantly more failed submissions (33.0%) than left (8.0%) and right (10.0%); p < 0.001.";
    assert_eq!(report["findings"], json!([finding, "No other difference is significant."]));
    // The Clopper-Pearson interval of 33 in 100.
    let interval = &report["groups"][1]["failed_submissions"]["interval"];
    assert_eq!([0, 1].map(|index| format!("{:.4}", interval[index].as_f64().unwrap())), ["0.2392", "0.4312"]);
    let page = workspace.read_file("r.html");
    assert!(
        page.contains(&finding.replace('<', "&lt;"))
            && page.contains("254 of 305 messages sent in 4 runs")
            && !page.contains("<b>net")
    );
    let rows = read_csv_rows(&workspace);
    let refused_row_count = rows.iter().filter(|row| row["modem"] == "middle" && row["result"] == "refused").count();
    assert_eq!((refused_row_count, &*rows[0]["firmware"], &*rows[0]["operator"]), (33, "R1.0", "'=Test<b>net"));
    let text = workspace.run_command("report runs").assert_contains(finding).stdout;
    assert!(text.starts_with("results      254 of 305 messages sent\n"), "{text}");

    let by_firmware = workspace.run_json("report runs --by firmware");
    assert_eq!(list_failure_counts(&by_firmware), json!([["R1.0", 18, 200], ["R2.0", 33, 100], ["simulated", 0, 5]]));
    let by_operator = workspace.run_json("report runs/left.jsonl runs/right.jsonl --by operator");
    assert_eq!(by_operator["findings"], json!(["There is nothing to compare: at most one operator has submissions."]));
    let similar = workspace.run_json("report runs/left.jsonl runs/right.jsonl");
    assert_eq!(similar["findings"], json!(["No difference in failed submissions or latency is significant."]));
    assert_eq!(workspace.run_json("report runs/left.jsonl runs/simulated.jsonl").get("groups"), None);
    workspace.run_command("report runs --by colour").assert_exit_code(2).assert_contains("firmware");
}

/// Imports a transcript with one submission on `day` of January for each of `results`, which is a latency in seconds
/// or `None` for a refusal.
fn import_day(workspace: &TempWorkspace, day: u32, results: impl Iterator<Item = Option<u32>>) {
    let format_submission = |(index, latency): (usize, Option<u32>)| {
        let minute = format!("2024-01-{day:02} {:02}:{:02}", index / 60, index % 60);
        let result = if latency.is_some() { "+CMGS: 1" } else { "+CMS ERROR: 42" };
        format!(
            "{minute}:00 AT+CMGS=\"+15550100001\"\n{minute}:00 > text {index}\n{minute}:{:02} {result}\n",
            latency.unwrap_or(0)
        )
    };
    workspace.write_file("source.log", results.enumerate().map(format_submission).collect::<String>());
    workspace.run_json(&format!("import source.log --out runs/{day}.jsonl"));
}

#[test]
fn among_many_days_each_is_compared_with_the_others() {
    let workspace = TempWorkspace::new();
    for day in 1..=9 {
        let get_result = |index: u32| match day {
            4 => index.is_multiple_of(2).then_some(3),
            _ => (!index.is_multiple_of(20)).then_some(if day == 7 { 9 } else { 3 }),
        };
        import_day(&workspace, day, (0..40).map(get_result));
    }
    let expected = json!([
        "2024-01-04 has significantly more failed submissions (50.0%) than the others (5.0%); p < 0.001.",
        "2024-01-07 has a significantly longer median latency (9s) than the others (3s); p < 0.001.",
        "No other difference is significant."
    ]);
    assert_eq!(workspace.run_json("report runs --by day")["findings"], expected);
}

#[test]
fn one_outage_is_not_a_significant_difference() {
    let workspace = TempWorkspace::new();
    import_day(&workspace, 1, (0..100).map(|index| (index % 25 != 0).then_some(3)));
    import_day(&workspace, 2, (0..100).map(|index| (!(40..60).contains(&index)).then_some(3)));
    let report = workspace.run_json("report runs --by day");
    assert_eq!(report["differences"], json!([]));
    assert!(report["findings"][1].as_str().unwrap().starts_with("The failures of 2024-01-02 come in bursts"));
}
