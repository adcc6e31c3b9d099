//! `gsmrig fit`, on the scripted modem and on logs that are written here with known rates.

use std::fmt::Write;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::modem::{Action, Script, TransportKind, accept_submission, refuse_submission, wait_millis, write_output};
use crate::report::write_unlimited_rig;
use crate::support::TempWorkspace;

const SUBMISSION_COUNT: usize = 2000;

fn draw_fraction(rng: &mut ChaCha8Rng) -> f64 {
    (f64::from(rng.next_u32()) + 0.5) / 2f64.powi(32)
}

/// A network with known failure rates. The remaining submissions succeed.
#[derive(Clone, Copy)]
struct Network {
    causes: &'static [(&'static str, f64)],
    /// The probabilities of entering and leaving a burst, and that of `cms:42` during one.
    bursts: (f64, f64, f64),
    median_ms: f64,
}

const STEADY: Network = Network {
    causes: &[("cms:41", 0.05), ("cms:42", 0.02), ("timeout", 0.01)],
    bursts: (0.0, 1.0, 0.0),
    median_ms: 3000.0,
};
const BURSTY: Network = Network { causes: &[("cms:42", 0.02)], bursts: (0.04, 0.15, 0.8), ..STEADY };
const PERFECT: Network = Network { causes: &[], ..STEADY };

const STEADY_PROFILE: &str = "[send]\nlatency = { median = '3s', p99 = '9.5s' }\n\
    outcomes = { ok = 0.92, 'cms:41' = 0.05, 'cms:42' = 0.02, reply-lost = 0.01 }";
const BURSTY_PROFILE: &str = "[send]\nlatency = { median = '3s', p99 = '9.5s' }\noutcomes = { ok = 0.98, 'cms:42' = 0.02 }\n\
    bursts = { enter = 0.04, leave = 0.15, outcomes = { ok = 0.2, 'cms:42' = 0.8 } }";

enum Baseline {
    /// The text of a profile.
    Written(&'static str),
    /// A profile that is fitted to a new sample of this network in each trial.
    Fitted(Network),
}

/// A workspace for synthetic logs of a real modem.
struct LogFixture {
    workspace: TempWorkspace,
    header: String,
}

impl LogFixture {
    fn new() -> LogFixture {
        let workspace = TempWorkspace::new();
        let modem = Script::new().start(TransportKind::Pty);
        workspace
            .run_command(&format!("run {} --messages 1 --log seed.jsonl", write_unlimited_rig(&workspace, &modem)))
            .assert_exit_code(0);
        LogFixture { header: workspace.read_file("seed.jsonl").lines().next().unwrap().to_owned(), workspace }
    }

    fn write_log(&self, name: &str, network: Network, submission_count: usize, seed: u64) {
        let mut log = format!("{}\n", self.header);
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut is_burst = false;
        let (enter, leave, burst_failure_rate) = network.bursts;
        for _ in 0..submission_count {
            is_burst ^= draw_fraction(&mut rng) < if is_burst { leave } else { enter };
            let mut remaining = draw_fraction(&mut rng);
            let rank = draw_fraction(&mut rng);
            let causes = if is_burst { &[("cms:42", burst_failure_rate)][..] } else { network.causes };
            let cause = causes.iter().find(|(_, probability)| {
                remaining -= probability;
                remaining < 0.0
            });
            let result_field =
                cause.map_or("\"reference\":1".to_owned(), |(cause, _)| format!("\"cause\":\"{cause}\""));
            let micros = (network.median_ms * 1e3 * (rank / (1.0 - rank)).powf(0.25)) as u64;
            log += "{\"event\":\"billed\",\"us\":0,\"side\":\"real\"}\n";
            writeln!(
                log,
                r#"{{"event":"result","us":0,"side":"real",{result_field},"stage":"submitted","latency_us":{micros}}}"#
            )
            .unwrap();
        }
        self.workspace
            .write_file(name, log + "{\"event\":\"end\",\"verdict\":\"pass\",\"digest\":\"0000000000000000\"}\n");
    }

    fn fit_profile(&self, network: Network, submission_count: usize, seed: u64) -> Value {
        self.write_log("baseline.jsonl", network, submission_count, seed);
        let fitted = self.workspace.run_json("fit baseline.jsonl");
        self.workspace.write_file("site.toml", fitted["profile"].as_str().unwrap());
        fitted
    }

    fn detect_drift(&self, network: Network, seed: u64, flags: &str) -> bool {
        self.write_log("current.jsonl", network, SUBMISSION_COUNT, seed);
        let output = self.workspace.run_command(&format!("fit current.jsonl --against site.toml {flags}"));
        // Long bursts leave too few independent submissions to exclude drift, which is an error, not an alarm.
        let is_too_small = output.code == Some(2) && (output.stdout.clone() + &output.stderr).contains("a sample of");
        assert!(is_too_small || matches!(output.code, Some(0 | 1)), "{output:?}");
        output.code == Some(1)
    }

    /// Counts the `trials` in which a sample of `current` has drifted from `baseline`.
    fn count_alarms(&self, baseline: Baseline, current: Network, trials: u64, flags: &str) -> usize {
        let has_drifted = |trial: &u64| {
            match baseline {
                Baseline::Written(profile) => self.workspace.write_file("site.toml", profile),
                Baseline::Fitted(network) => _ = self.fit_profile(network, SUBMISSION_COUNT, 2 * trial),
            }
            self.detect_drift(current, 2 * trial + 1, flags)
        };
        (0..trials).filter(has_drifted).count()
    }
}

fn has_rate_in_interval(fitted: &Value, outcome: &str, rate: f64) -> bool {
    let interval = &fitted["outcomes"][outcome]["interval"];
    (interval[0].as_f64().unwrap()..=interval[1].as_f64().unwrap()).contains(&rate)
}

#[test]
fn modem_with_known_rates_is_fitted_and_drifts_when_a_rate_doubles() {
    let workspace = TempWorkspace::new();
    let send_messages = |log: &str, seed, congestion: f64| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let script = Script::new().on_submission(move |_| match draw_fraction(&mut rng) {
            draw if draw < 0.03 => refuse_submission(41),
            draw if draw < 0.03 + congestion => refuse_submission(42),
            _ => accept_submission(),
        });
        let modem = script.start(TransportKind::Pty);
        let flags = format!(
            "{} --messages {SUBMISSION_COUNT} --length 12 --max-attempts 1",
            write_unlimited_rig(&workspace, &modem)
        );
        workspace.run_command(&format!("run {flags} --log {log}")).assert_exit_code(0);
    };
    send_messages("first.jsonl", 1, 0.08);
    send_messages("fresh.jsonl", 2, 0.08);
    send_messages("worse.jsonl", 3, 0.16);
    let fitted = workspace.run_json("fit first.jsonl");
    assert_eq!(fitted["real_submissions"], SUBMISSION_COUNT);
    assert!(
        has_rate_in_interval(&fitted, "ok", 0.89)
            && has_rate_in_interval(&fitted, "cms:41", 0.03)
            && has_rate_in_interval(&fitted, "cms:42", 0.08),
        "{fitted}"
    );
    workspace.write_file("site.toml", workspace.run_command("fit first.jsonl").assert_exit_code(0).stdout);
    workspace.run_json("run --profile site.toml");
    // How fast a pseudo-terminal answers depends on the machine's load.
    workspace
        .run_command("fit fresh.jsonl --against site.toml --latency-margin 5s")
        .assert_exit_code(0)
        .assert_contains("no drift");
    workspace
        .run_command("fit worse.jsonl --against site.toml --latency-margin 5s")
        .assert_exit_code(1)
        .assert_contains("drifted");
}

#[test]
fn only_submissions_to_the_real_modem_count() {
    let workspace = TempWorkspace::new();
    let mut cmgs_count = 0;
    let script = Script::new().with_submission_actions([refuse_submission(42)]).on_command(move |command, _| {
        cmgs_count += usize::from(command.starts_with("AT+CMGS="));
        (cmgs_count == 2 && command.starts_with("AT+CMGS=")).then(|| refuse_submission(41))
    });
    let modem = script.start(TransportKind::Pty);
    workspace.write_file(
        "over.toml",
        "route.mode = 'overlay'\n[send]\nlatency = '1ms'\noutcomes = { ok = 0.5, 'cms:38' = 0.5 }",
    );
    let summary = workspace.run_json(&format!(
        "run {} --profile over.toml --seed 1 --messages 12",
        write_unlimited_rig(&workspace, &modem)
    ));
    assert!(summary["outcomes"]["cms:38"].as_u64() > Some(0));
    workspace.run_json("run --profile hostile --seed 1");
    let fitted = workspace.run_json("fit runs");
    assert_eq!(fitted["real_submissions"], modem.get_state().submissions.len());
    assert_eq!(Vec::from_iter(fitted["outcomes"].as_object().unwrap().keys()), ["cms:42", "ok"]);
    assert!(fitted["left_out"][0].as_str().unwrap().starts_with("1 failure before Ctrl-Z"));
}

#[test]
fn late_result_revises_its_timeout_and_the_submission_at_a_crash_is_unknown() {
    let workspace = TempWorkspace::new();
    let modem = Script::new()
        .with_submission_actions([vec![Action::Accept, wait_millis(2500), Action::Confirm]])
        .start(TransportKind::Pty);
    workspace.run_json(&format!(
        "run {} --messages 3 --timeout 2s --log whole.jsonl",
        write_unlimited_rig(&workspace, &modem)
    ));
    let log = workspace.read_file("whole.jsonl");
    workspace.write_file("cut.jsonl", &log[..log.rfind("{\"event\":\"result\"").unwrap()]);
    let fitted = workspace.run_json("fit cut.jsonl");
    assert_eq!((&fitted["outcomes"]["late"]["count"], &fitted["outcomes"]["ok"]["count"]), (&json!(1), &json!(1)));
    assert_eq!(fitted["real_submissions"], 2);
    let output = workspace
        .run_command("fit cut.jsonl")
        .assert_exit_code(0)
        .assert_contains("1 submission whose result is unknown")
        .assert_contains("cut short");
    workspace.write_file("site.toml", output.assert_contains("\"reply-late:").stdout);
    let report = workspace
        .run_command("--json fit whole.jsonl --against site.toml")
        .assert_exit_code(2)
        .assert_contains("too small")
        .parse_json();
    assert!(report["tests"].as_array().unwrap().iter().all(|test| test["drifted"] == false), "{report}");
}

#[test]
fn simulated_logs_give_no_profile() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run");
    assert_eq!(workspace.run_command("fit runs").assert_exit_code(2).assert_contains("no real submission").stdout, "");
}

#[test]
fn profile_states_the_uncertainty_of_a_small_sample_and_of_timeouts() {
    let fixture = LogFixture::new();
    let get_profile = |fitted: Value| fitted["profile"].as_str().unwrap().to_owned();
    assert!(get_profile(fixture.fit_profile(PERFECT, 20, 1)).contains("may be as high as 16.8%"));
    assert!(!fixture.detect_drift(STEADY, 2, ""), "twenty successes do not rule out a failure rate of 8%");
    let timeout_profile = get_profile(fixture.fit_profile(STEADY, SUBMISSION_COUNT, 1));
    assert!(
        ["may or may not have been sent", "\nreply-lost = ", "\nsilence = "]
            .iter()
            .all(|part| timeout_profile.contains(part))
    );
}

#[test]
fn every_fitted_profile_loads_and_fits_its_own_sample() {
    const UNUSUAL_CAUSES: &[(&str, f64)] = &[
        ("bare-ok", 0.1),
        ("reboot", 0.1),
        ("port-lost", 0.1),
        ("error", 0.1),
        ("cme:30", 0.1),
        ("cms:500", 0.1),
        ("timeout", 0.1),
    ];
    let fixture = LogFixture::new();
    let networks = [
        Network { causes: UNUSUAL_CAUSES, ..STEADY },
        Network { causes: UNUSUAL_CAUSES, bursts: (0.05, 0.05, 1.0), median_ms: 0.001 },
        Network { causes: &[("cms:41", 1.0)], ..STEADY },
        Network { bursts: (0.02, 0.0, 1.0), ..PERFECT },
    ];
    for (seed, network) in (0..).zip(networks) {
        for submission_count in [1, 2, 7, 100, 999] {
            fixture.fit_profile(network, submission_count, seed);
            let output = fixture.workspace.run_command("--json fit baseline.jsonl --against site.toml");
            let report = output.parse_json();
            assert!(report["tests"].as_array().unwrap().iter().all(|test| test["drifted"] == false), "{report}");
            match submission_count {
                ..=7 => output.assert_exit_code(2).assert_contains("too small"),
                100 if report["verdict"] == "error" && report["error"].as_str().unwrap().contains("too small") => {
                    output
                }
                _ => output.assert_exit_code(0),
            };
        }
    }
}

#[test]
fn bursts_are_fitted_only_if_failures_cluster() {
    let fixture = LogFixture::new();
    assert!(fixture.fit_profile(STEADY, SUBMISSION_COUNT, 1)["bursts"].is_null());
    let fitted = fixture.fit_profile(BURSTY, 10_000, 1);
    let [enter, leave] = ["enter", "leave"].map(|key| fitted["bursts"][key].as_f64().unwrap());
    assert!((0.03..0.05).contains(&enter) && (0.12..0.18).contains(&leave), "{fitted}");
    assert!(has_rate_in_interval(&fitted, "cms:42", 0.184));
}

#[test]
fn indistinguishable_outcomes_are_one_class_and_no_prompt_is_no_submission() {
    let fixture = LogFixture::new();
    let outcomes =
        "ok = 0.26, urc = 0.2, 'cms:41' = 0.025, 'cms:42' = 0.01, silence = 0.003, 'mute:5s' = 0.002, no-prompt = 0.5";
    fixture.workspace.write_file(
        "site.toml",
        format!("[send]\nlatency = {{ median = '3s', p99 = '9.5s' }}\noutcomes = {{ {outcomes} }}"),
    );
    assert!(!fixture.detect_drift(STEADY, 1, ""));
    fixture.workspace.run_command("fit current.jsonl --against flaky").assert_exit_code(1).assert_contains("silence");
    fixture
        .workspace
        .run_command("fit current.jsonl --against hostile")
        .assert_exit_code(2)
        .assert_contains("no fixed rates");
}

#[test]
fn rare_outcome_that_the_fit_lacks_is_no_drift() {
    let fixture = LogFixture::new();
    fixture.fit_profile(Network { causes: &[("cms:41", 0.05)], ..STEADY }, SUBMISSION_COUNT, 1);
    assert!(!fixture.detect_drift(Network { causes: &[("cms:41", 0.05), ("cms:38", 0.001)], ..STEADY }, 2, ""));
    assert!(fixture.workspace.read_file("current.jsonl").contains("cms:38"));
    assert!(fixture.detect_drift(Network { causes: &[("cms:41", 0.03), ("cms:38", 0.02)], ..STEADY }, 2, ""));
}

#[test]
fn lasting_outage_is_drift_although_it_is_a_single_burst() {
    let fixture = LogFixture::new();
    fixture.write_log("before.jsonl", STEADY, SUBMISSION_COUNT / 2, 2);
    fixture.write_log("outage.jsonl", Network { causes: &[("cms:38", 1.0)], ..STEADY }, SUBMISSION_COUNT / 2, 3);
    for network in [STEADY, BURSTY] {
        fixture.fit_profile(network, SUBMISSION_COUNT, 1);
        fixture.workspace.run_command("fit before.jsonl outage.jsonl --against site.toml").assert_exit_code(1);
    }
}

#[test]
fn latency_counts_only_beyond_both_tolerances() {
    let fixture = LogFixture::new();
    let with_median = |median_ms| Network { median_ms, ..PERFECT };
    for (baseline_ms, current_ms, flags, is_drift) in [
        (3000.0, 3450.0, "", false),
        (3000.0, 4200.0, "", true),
        (3000.0, 2000.0, "", true),
        (3000.0, 3450.0, "--latency-percent 5", true),
        (5.0, 15.0, "", false),
        (5.0, 15.0, "--latency-margin 1ms", true),
        (5.0, 80.0, "", true),
    ] {
        fixture.fit_profile(with_median(baseline_ms), SUBMISSION_COUNT, 1);
        assert_eq!(
            fixture.detect_drift(with_median(current_ms), 2, flags),
            is_drift,
            "{baseline_ms} ms to {current_ms} ms {flags}"
        );
    }
}

/// Set `TRIALS` to change the trial count, and pass `--nocapture` for the table of docs/reports.md.
#[test]
fn false_alarms_are_as_rare_as_stated_and_a_doubled_rate_is_detected() {
    const RARE: &[(&str, f64)] =
        &[("cms:41", 0.05), ("cms:1", 5e-4), ("cms:8", 5e-4), ("cms:10", 5e-4), ("error", 5e-4), ("reboot", 5e-4)];
    const DOUBLED: &[(&str, f64)] = &[("cms:41", 0.1), ("cms:42", 0.02), ("timeout", 0.01)];
    let fixture = LogFixture::new();
    let trial_count = std::env::var("TRIALS").map_or(10, |trial_count| trial_count.parse().unwrap());
    let rare = Network { causes: RARE, ..STEADY };
    let long_bursts = Network { bursts: (0.002, 0.02, 0.8), ..BURSTY };
    let doubled = Network { causes: DOUBLED, ..STEADY };
    let bursty_doubled = Network { causes: &[("cms:42", 0.04)], bursts: (0.114, 0.15, 0.8), ..BURSTY };
    for (name, baseline, current, has_drifted) in [
        ("steady, written profile", Baseline::Written(STEADY_PROFILE), STEADY, false),
        ("steady, fitted profile", Baseline::Fitted(STEADY), STEADY, false),
        ("rare outcomes, fitted profile", Baseline::Fitted(rare), rare, false),
        ("bursty, written profile", Baseline::Written(BURSTY_PROFILE), BURSTY, false),
        ("bursty, fitted profile", Baseline::Fitted(BURSTY), BURSTY, false),
        ("long bursts, fitted profile", Baseline::Fitted(long_bursts), long_bursts, false),
        ("doubled, written profile", Baseline::Written(STEADY_PROFILE), doubled, true),
        ("doubled, fitted profile", Baseline::Fitted(STEADY), doubled, true),
        ("bursty and doubled, written profile", Baseline::Written(BURSTY_PROFILE), bursty_doubled, true),
        ("bursty and doubled, fitted profile", Baseline::Fitted(BURSTY), bursty_doubled, true),
    ] {
        let alarm_count = fixture.count_alarms(baseline, current, trial_count, "") as u64;
        println!("{name}: {alarm_count} of {trial_count}");
        let is_plausible =
            Binomial::new(0.01, trial_count).unwrap().cdf(alarm_count.saturating_sub(1)) < 0.99 || alarm_count == 0;
        assert!(if has_drifted { alarm_count >= trial_count * 4 / 5 } else { is_plausible }, "{name}: {alarm_count}");
    }
}

#[test]
fn sample_that_cannot_show_drift_is_an_error_that_names_a_sufficient_size() {
    let fixture = LogFixture::new();
    fixture.workspace.write_file("written.toml", STEADY_PROFILE);
    fixture.fit_profile(STEADY, SUBMISSION_COUNT, 1);
    for profile in ["written.toml", "site.toml", "clean", "mixed-errors"] {
        let arguments = format!("--json fit small.jsonl --against {profile} --latency-margin 1h");
        fixture.write_log("small.jsonl", PERFECT, 2, 1);
        let report = fixture
            .workspace
            .run_command(&arguments)
            .assert_exit_code(2)
            .assert_contains("error: a sample of 2 real submissions")
            .parse_json();
        assert_eq!(report["verdict"], "error");
        let sufficient_size = report["error"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        fixture.write_log("small.jsonl", PERFECT, sufficient_size, 1);
        assert_ne!(fixture.workspace.run_command(&arguments).parse_json()["verdict"], "error", "{profile}");
    }
    // A significant difference needs no minimum size.
    fixture.write_log("small.jsonl", Network { causes: &[("cms:41", 1.0)], ..STEADY }, 2, 1);
    fixture.workspace.run_command("fit small.jsonl --against clean").assert_exit_code(1);
    // No new sample compensates for a profile that was fitted to too few submissions.
    fixture.fit_profile(PERFECT, 3, 1);
    fixture.write_log("large.jsonl", PERFECT, SUBMISSION_COUNT, 2);
    fixture
        .workspace
        .run_command("fit large.jsonl --against site.toml")
        .assert_exit_code(2)
        .assert_contains("fit the profile to more than its 3");
}

#[test]
fn arrivals_divide_unknown_results_and_give_the_delivery() {
    let workspace = TempWorkspace::new();
    let unknown_error = || write_output("\r\n+CMS ERROR: 500\r\n");
    let mut script = vec![accept_submission(); 6];
    // One confirmed message is lost. The network has one of four with an error, and the only one with a timeout.
    script.extend([vec![Action::Confirm], vec![unknown_error()], vec![Action::Accept]]);
    script.push(vec![Action::Accept, unknown_error()]);
    script.extend([accept_submission(), vec![unknown_error()], vec![unknown_error()], accept_submission()]);
    let modem = Script::new().with_submission_actions(script).start(TransportKind::Pty);
    let flags = "--loopback --messages 14 --length 10 --max-attempts 1 --timeout 3s --delivery-wait 1s --log run.jsonl";
    workspace.run_command(&format!("run {} {flags}", write_unlimited_rig(&workspace, &modem))).assert_exit_code(1);
    let fit = workspace.run_json("fit run.jsonl");
    let get_estimate = |estimate: &Value| json!([estimate["count"], estimate["share"]]);
    assert_eq!(get_estimate(&fit["accepted"]["silence"]), json!([1, 1.0]));
    assert_eq!(get_estimate(&fit["accepted"]["cms:500"]), json!([1, 0.25]));
    assert_eq!(get_estimate(&fit["delivery"]["loss"]), json!([1, 1.0 / 9.0]));
    assert_eq!(fit["delivery"].get("report_loss"), None);

    // With one part in nine lost, one arrival stands for 9/8 accepted submissions.
    let profile = fit["profile"].as_str().unwrap();
    for line in ["reply-lost = 0.0714", "\"sent-but-cms:500\" = 0.0804", "\"cms:500\" = 0.2054", "loss = 0.11111"] {
        assert!(profile.contains(line), "{profile}");
    }
    assert!(!profile.contains("\nsilence"), "{profile}");
    workspace.write_file("site.toml", profile);
    workspace.run_json("run --profile site.toml --loopback --seed 1");
}
