//! Failure groups, known failures, exhaustive sweeps and fault runs.

use std::collections::BTreeSet;
use std::fs;

use gsmrig::{Case, FailedAttempt, Profile, Property, Report, RetryPolicy, Seed, Span, Sweep, Verdict};
use serde_json::{Value, json};

use crate::mutant_sender::{Bug, MutantSender};
use crate::support::TempWorkspace;

/// `reply-lost` and `garbled` each cause a duplicate. The first is so frequent that it occurs in almost every scenario.
const PROFILE: &str = "send.outcomes = { ok = 0.68, reply-lost = 0.2, 'cms:42' = 0.1, garbled = 0.02 }";
const SWEEP: &str = "sweep --profile profile.toml --seed 1 --seeds 60 --messages 8 --require at-most-once";
const EXHAUSTIVE_SWEEP: &str = "sweep --profile profile.toml --exhaustive";
const MESSAGE: &str = "[[message]]\nto = '+447700900123'\ntext = 'hi'\n";

fn create_workspace() -> TempWorkspace {
    let workspace = TempWorkspace::new();
    workspace.write_file("profile.toml", PROFILE);
    workspace
}

#[track_caller]
fn get_summary(workspace: &TempWorkspace, arguments: &str, exit_code: i32) -> Value {
    let mut summary = workspace.run_command(&format!("--json {arguments}")).assert_exit_code(exit_code).parse_json();
    summary.as_object_mut().unwrap().remove("log");
    summary
}

fn list_group_values(summary: &Value, key: &str) -> Value {
    summary["failure_groups"].as_array().unwrap().iter().map(|group| group[key].clone()).collect()
}

fn list_file_names(workspace: &TempWorkspace, directory: &str) -> BTreeSet<String> {
    let entries = fs::read_dir(workspace.get_path(directory)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_distinct_failure_is_reported_once_with_its_case() {
    let workspace = create_workspace();
    let summary = get_summary(&workspace, &format!("{SWEEP} --out cases/"), 1);
    assert_eq!(list_group_values(&summary, "faults"), json!([["reply-lost"], ["garbled"]]));
    let groups = summary["failure_groups"].as_array().unwrap();
    assert_eq!(summary["failed_scenarios"], groups.iter().map(|group| group["count"].as_u64().unwrap()).sum::<u64>());
    for group in groups {
        let path = group["out"].as_str().unwrap();
        assert!(workspace.read_file(path).ends_with(group["case"].as_str().unwrap()), "{group}");
        let rerun = get_summary(&workspace, &format!("run --scenario {path}"), 1);
        assert_eq!([&rerun["violations"][0]["property"], &group["property"]], ["at-most-once"; 2]);
        let seed = group["seed"].as_str().unwrap();
        get_summary(
            &workspace,
            &format!("run --profile profile.toml --messages 8 --require at-most-once --seed {seed}"),
            1,
        );
    }

    let expected_names = ["at-most-once_garbled.toml", "at-most-once_reply-lost.toml"].map(str::to_owned).into();
    let output = workspace.run_command(&format!("{} --out cases", SWEEP.replace("--seed 1", "--seed 2")));
    assert_eq!(output.get_printed_command("run it"), "run --scenario cases/at-most-once_reply-lost.toml");
    assert_eq!(list_file_names(&workspace, "cases"), expected_names);
}

#[test]
fn a_file_in_the_output_directory_is_never_overwritten() {
    let workspace = create_workspace();
    workspace.write_file("cases/at-most-once_garbled.toml", "notes");
    let summary = get_summary(&workspace, &format!("{SWEEP} --out cases/"), 1);
    assert_eq!(summary["failure_groups"][1]["out"], "cases/at-most-once_garbled_2.toml");
    assert_eq!(workspace.read_file("cases/at-most-once_garbled.toml"), "notes");
}

#[test]
fn a_known_failure_passes_and_hides_no_other() {
    let workspace = create_workspace();
    get_summary(&workspace, &format!("{SWEEP} --out known/"), 1);
    for flags in ["", "--fail-fast", "--cases known"] {
        let summary = get_summary(&workspace, &format!("{SWEEP} --known known {flags}"), 0);
        assert_eq!(
            json!([summary["scenarios"], summary["violations"], summary["properties"]["at-most-once"]]),
            json!([60, [], "allowed"])
        );
    }
    let frequent_case = "known/at-most-once_reply-lost.toml";
    let summary = get_summary(&workspace, &format!("{SWEEP} --known {frequent_case} --out new.toml"), 1);
    assert_eq!(list_group_values(&summary, "known"), json!([null, frequent_case]));
    assert!(workspace.read_file("new.toml").contains("faults = [\"garbled\"]"));

    // The known failure comes first in this scenario.
    workspace.write_file(
        "both.toml",
        format!("{MESSAGE}faults = ['reply-lost']\n{MESSAGE}faults = ['garbled']").replacen("hi", "first", 1),
    );
    let sweep =
        format!("sweep --profile clean --scenario both.toml --seeds 1 --require at-most-once --known {frequent_case}");
    assert_eq!(get_summary(&workspace, &sweep, 1)["failure_groups"][0]["faults"], json!(["garbled"]));
}

#[test]
fn a_known_case_accepts_only_its_own_property_while_it_fails() {
    let workspace = create_workspace();
    let case = format!("profile = 'clean'\n{MESSAGE}faults = ['reply-lost', 'garbled']");
    workspace.write_file("other-property.toml", format!("fails = 'no-resend'\n{case}"));
    let summary = get_summary(&workspace, &format!("{SWEEP} --known other-property.toml"), 1);
    assert_eq!(list_group_values(&summary, "known"), json!([null, null]));
    assert_eq!(
        summary["notes"],
        json!(["the known case other-property.toml does not fail no-resend, so it accepts nothing"])
    );

    workspace.write_file("plain.toml", format!("{MESSAGE}faults = ['cms:42', 'reply-lost']"));
    let summary = get_summary(&workspace, &format!("{SWEEP} --known plain.toml"), 1);
    assert_eq!(list_group_values(&summary, "known"), json!([null, "plain.toml"]));
}

#[test]
fn a_known_case_that_fails_with_fewer_faults_accepts_nothing() {
    let workspace = create_workspace();
    let case = format!("fails = 'at-most-once'\nprofile = 'clean'\n{MESSAGE}faults = ['cms:42', 'reply-lost']");
    workspace.write_file("saved.toml", case);
    let summary = get_summary(&workspace, &format!("{SWEEP} --known saved.toml"), 1);
    assert_eq!(list_group_values(&summary, "known"), json!([null, null]));
    assert!(summary["notes"][0].as_str().unwrap().contains("now fails at-most-once without cms,"), "{summary}");

    // The sender exceeds this delay with no fault.
    workspace.write_file("plain.toml", format!("{MESSAGE}faults = ['reply-lost']"));
    let sweep = "sweep --profile clean --seed 1 --seeds 2 --messages 2 --max-send-delay 1ms --known plain.toml";
    let summary = get_summary(&workspace, sweep, 1);
    assert!(summary["notes"][0].as_str().unwrap().contains("without reply-lost,"), "{summary}");
}

#[test]
fn junit_and_the_page_show_the_groups() {
    let workspace = create_workspace();
    workspace.write_file("<known>.toml", format!("{MESSAGE}faults = ['reply-lost']"));
    get_summary(&workspace, &format!("{SWEEP} --known '<known>.toml' --junit junit.xml --log log"), 1);
    let xml = workspace.read_file("junit.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let find_result = |name| {
        let test_case = document.descendants().find(|node| node.attribute("name") == Some(name));
        test_case.unwrap().first_element_child().unwrap()
    };
    assert!(find_result("at-most-once with reply-lost").has_tag_name("skipped"));
    let failure = find_result("at-most-once with garbled");
    assert!(failure.has_tag_name("failure") && failure.text().unwrap().contains("faults = [\"garbled\"]"), "{xml}");

    workspace.run_command("report log --html page.html").assert_exit_code(1);
    let page = workspace.read_file("page.html");
    assert!(page.contains("<td>garbled</td>") && page.contains("<td>known: &lt;known&gt;.toml</td>"), "{page}");
}

#[test]
fn merged_shards_have_the_groups_of_the_unsharded_sweep() {
    let known_sweep = format!("{SWEEP} --known known.toml");
    for sweep in [SWEEP, &known_sweep, &format!("{EXHAUSTIVE_SWEEP} 3 --require at-most-once")] {
        let workspace = create_workspace();
        workspace.write_file("known.toml", format!("{MESSAGE}faults = ['reply-lost']"));
        for shard in 0..3 {
            workspace.run_command(&format!("{sweep} --shard {shard}/3 --log {shard}"));
        }
        assert_eq!(get_summary(&workspace, "report 2 0 1", 1), get_summary(&workspace, sweep, 1), "{sweep}");
    }
}

#[test]
fn an_exhaustive_sweep_meets_every_sequence() {
    let workspace = create_workspace();
    // With one attempt each of the three messages has one submission, so each outcome is met 3 * 4^2 times in the
    // sequences. Each of the three repeated faults adds itself once, and `ok` twice.
    let summary = get_summary(&workspace, &format!("{EXHAUSTIVE_SWEEP} 3 --max-attempts 1"), 0);
    assert_eq!(summary["scenarios"], 4 * 4 * 4 + 3);
    assert_eq!(summary["outcomes"], json!({"ok": 54, "cms:42": 49, "reply-lost": 49, "garbled": 49}));
    assert_eq!(summary, get_summary(&workspace, &format!("{EXHAUSTIVE_SWEEP} 3 --max-attempts 1 --jobs 5"), 0));
}

#[test]
fn an_exhaustive_sweep_of_length_one_prints_the_fault_table() {
    let output = create_workspace().run_command(&format!("{EXHAUSTIVE_SWEEP} 1 --max-attempts 40")).assert_exit_code(0);
    let rows = output.stdout.lines().skip_while(|line| !line.starts_with("fault ")).take(4);
    let cells: Vec<Vec<_>> =
        rows.map(|row| row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect();
    assert_eq!(
        cells,
        [
            ["fault", "once", "repeated"],
            ["cms:42", "sent after 2 submissions", "unreachable after 40 submissions"],
            ["reply-lost", "sent after 2 submissions, 1 duplicate", "unknown after 40 submissions, 39 duplicates"],
            ["garbled", "sent after 2 submissions, 1 duplicate", "unknown after 40 submissions, 39 duplicates"],
        ]
    );
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let workspace = create_workspace();
    for (flags, cause) in [
        ("--exhaustive 0", "must be from 1 to the limit of 16"),
        ("--exhaustive 14 --profile profile.toml", "make 268435459 scenarios, over the limit of 100000000"),
        ("--exhaustive 9 --profile profile.toml -- sh", "make 262147 scenarios, over the limit of 100000"),
        ("--exhaustive 16", "e24 scenarios"),
        ("--exhaustive 1 --profile clean", "has no outcome other than `ok`"),
        ("--exhaustive 1 --seeds 5", "cannot be used with"),
        ("--exhaustive 1 --expect 'sent>=0.5'", "not a random sample"),
        ("--known missing.toml", "missing.toml"),
        ("--out profile.toml/", "profile.toml: is not a directory"),
    ] {
        workspace.run_command(&format!("sweep {flags}")).assert_exit_code(2).assert_contains(cause);
    }
    assert!(!workspace.get_path("runs").exists());
}

fn create_hostile_sweep() -> Sweep {
    Sweep::new(Profile::load("hostile").unwrap()).seed(Seed(0))
}

fn list_properties(report: &Report) -> BTreeSet<Property> {
    report.failure_groups().iter().map(|group| group.property).collect()
}

#[test]
fn the_library_reports_groups_and_accepts_their_cases() {
    let run_sweep = |sweep: Sweep| sweep.run_sender(|| MutantSender::new(Some(Bug::BareOkIsSuccess)));
    let report = run_sweep(create_hostile_sweep().exhaustive(1));
    assert_eq!(list_properties(&report), [Property::NoFalseSent].into(), "{report}");
    assert!(report.failure_groups().iter().any(|group| group.faults == ["ok-without-reference"]), "{report}");

    let cases = report.failure_groups().iter().map(|group| Case::parse(group.case.as_ref().unwrap()).unwrap());
    let accepting_sweep = cases.fold(create_hostile_sweep().exhaustive(1), Sweep::known_failure);
    run_sweep(accepting_sweep.clone()).assert_pass();
    let other_report = accepting_sweep.run_sender(|| MutantSender::new(Some(Bug::TimeoutIsRefusal)));
    assert_eq!(other_report.summary().verdict, Verdict::Fail, "{other_report}");
}

/// Makes a ninth attempt, although it declares eight.
struct NinthAttempt;

impl RetryPolicy for NinthAttempt {
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
        (failed.attempt <= 8).then_some(Span::ZERO)
    }

    fn max_attempts(&self) -> u32 {
        8
    }
}

#[test]
fn a_defect_behind_eight_failures_is_found_by_a_small_sweep() {
    for base_seed in 0..5 {
        let report =
            create_hostile_sweep().seed(Seed(base_seed)).seeds(64).messages(5).fail_fast().run_policy(|| NinthAttempt);
        assert_eq!(list_properties(&report), [Property::AttemptCap].into(), "{report}");
        assert_eq!(report.shrunk().unwrap().0.messages().len(), 1, "{report}");
    }
}

#[test]
fn a_fault_run_lasts_until_the_sender_gives_up() {
    let workspace = TempWorkspace::new();
    workspace.write_file("runs.toml", "extends = 'flaky'\nsend.fault_runs = 0.25");
    let run = "run --seed 1 --messages 400 --length 20 --max-attempts 12 --profile";
    assert_eq!(workspace.run_json(&format!("{run} flaky"))["unreachable"], 0);
    let unreachable_count = workspace.run_json(&format!("{run} runs.toml"))["unreachable"].as_u64().unwrap();
    assert!((70..130).contains(&unreachable_count), "{unreachable_count}");
}
