//! Shows that each conformance test can fail, with a mutation of the simulated modem that violates it.

use std::collections::BTreeSet;

use super::{ModemUnderTest, Readiness, Report, TestStatus, cases, make_test_messages, run_suite};
use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::checker::summary::Exit;
use crate::config::profile::Profile;
use crate::config::run_config::RunConfig;
use crate::config::scenario::PartId;
use crate::config::scenario::{Scenario, get_reserved_test_number};
use crate::event::GuardDecision;
use crate::run::SimLink;
use crate::sender::link::{Guard, GuardRequest, Link, WakeReason};
use crate::sim::SimModem;

#[derive(Clone, Copy, Debug)]
enum Mutation {
    /// Replaces the first text with the second in the modem's input.
    ReplaceInput(&'static str, &'static str),
    /// After a write that contains the first text, replaces the second text with the third in the modem's output.
    ReplaceOutput(&'static str, &'static str, &'static str),
    Quirk(&'static str),
    Outcome(&'static str),
    None,
}

use Mutation::{Outcome, Quirk, ReplaceInput, ReplaceOutput};

/// The test, its mutation, and the other tests that the mutation is expected to fail.
const MUTATIONS: &[(&str, Mutation, &[&str])] = &[
    ("attention", ReplaceInput("AT\r", "AT+NOSUCH\r"), &[]),
    ("read-command", ReplaceOutput("+CMGF?", "+CMGF: 0", "+CMGF: PDU"), &[]),
    ("result-framing", ReplaceOutput("AT+CMGF=0\r", "\r\nOK\r\n", "OK\r"), &[]),
    ("information-framing", ReplaceOutput("+CMGF?", "\r\n+CMGF: 0", "+CMGF: 0"), &[]),
    ("lower-case", ReplaceInput("at+", "+"), &[]),
    ("spaces", ReplaceInput("AT ", "AT!"), &[]),
    ("stray-input", ReplaceInput("\nAT", "AT!"), &[]),
    ("line-editing", ReplaceInput("\x08", ""), &[]),
    ("terminator", ReplaceInput("AT+CMGF?", "AT+CMGF?\r"), &[]),
    ("repeat-line", ReplaceInput("A/", ""), &[]),
    ("unknown-command", Quirk("vendor-specific-results"), &[]),
    ("value-out-of-range", ReplaceInput("+CMGF=7", "+CMGF=1"), &[]),
    ("chain-after-basic", ReplaceInput("E0+CMGF?", "E0"), &[]),
    ("chain-after-extended", ReplaceInput("=0;+", "=0\rAT+"), &[]),
    ("chain-stops-at-error", ReplaceInput("+NOSUCH;+CMGF=1", "+CMGF=1;+NOSUCH"), &[]),
    ("line-length", ReplaceInput("E0E0E0E0E0E0E0E0E0E0E0E0E0E0E0E0E0", "!"), &[]),
    ("s-parameters", ReplaceOutput("S3?", "013", "13"), &[]),
    ("echo-off", ReplaceInput("E0", "E1"), &[]),
    ("echo-on", ReplaceInput("ATE1", "AT"), &[]),
    ("numeric-results", ReplaceInput("ATV0", "AT"), &[]),
    ("quiet-mode", ReplaceInput("ATQ1", "AT"), &[]),
    ("manufacturer", ReplaceInput("+CGMI", ""), &[]),
    ("model", ReplaceInput("+CGMM", "+NOSUCH"), &[]),
    ("revision", ReplaceInput("AT+CGMR\r", ""), &[]),
    ("serial-number", ReplaceInput("+CGSN", "+CGMI"), &[]),
    ("character-set", ReplaceOutput("+CSCS?", "\"", ""), &[]),
    ("error-mode", ReplaceInput("+CMEE=0", "+CMEE=1"), &[]),
    ("errors-plain", ReplaceOutput("NONE", "\r\nERROR", "\r\n+CME ERROR: 4"), &[]),
    ("errors-numeric", Quirk("verbose-error-text"), &[]),
    ("errors-verbose", ReplaceInput("+CMEE=2", "+CMEE=1"), &[]),
    ("sim-state", Quirk("no-ok-after-cpin"), &[]),
    ("subscriber-identity", ReplaceInput("+CIMI", ""), &[]),
    ("functionality", ReplaceOutput("+CFUN?", "1", "on"), &[]),
    ("registration", Quirk("registration-reply-shapes"), &[]),
    ("registration-notices", ReplaceInput("+CREG=1", "+CREG=0"), &[]),
    ("operator", ReplaceOutput("+COPS?", "\"", ""), &[]),
    ("signal", ReplaceOutput("+CSQ", "+CSQ: ", "+CSQ: 1"), &[]),
    ("message-service", ReplaceOutput("+CSMS?", "1,1,1", "1,0,1"), &[]),
    ("pdu-mode-offered", ReplaceOutput("+CMGF=?", "(0,1)", "(1)"), &[]),
    ("mode-switch", ReplaceInput("AT+CMGF=1", "AT"), &[]),
    ("service-centre", ReplaceOutput("+CSCA?", ",145", ""), &[]),
    ("stores-offered", ReplaceOutput("+CPMS=?", "),(", ","), &[]),
    ("store-counts", ReplaceOutput("+CPMS?", ",0,30", ",31,30"), &[]),
    ("store-selection", ReplaceOutput("+CPMS=\"", "+CPMS: ", "+CPMS: \"SM\","), &[]),
    ("notices-offered", ReplaceOutput("+CNMI=?", "),(", ","), &[]),
    ("notices-shown", ReplaceOutput("+CNMI?", "0,0,0,0,0", "0,0"), &[]),
    ("notices-set", ReplaceInput("+CNMI=0,1", "+CNMI=0,0"), &[]),
    ("prompt", Outcome("no-prompt"), &["send-reference"]),
    ("prompt-format", Quirk("prompt-bare-gt"), &[]),
    ("escape", ReplaceOutput("\x1b", "\r\nOK", "\r\n+CMGS: 7\r\n\r\nOK"), &[]),
    ("escape-drops-body", ReplaceOutput("00\x1b", "\r\nOK", "\r\n+CMGS: 7\r\n\r\nOK"), &[]),
    ("send-reference", Outcome("ok-without-reference"), &[]),
    ("send-result", Outcome("reference-without-ok"), &[]),
    ("send-without-echo", Quirk("payload-and-ctrl-z-echo"), &[]),
    // A buffer too short for the longest PDU, which ends in this character.
    ("send-full-part", ReplaceInput("00B7\x1a", "\x1a"), &[]),
    ("reference-advances", ReplaceOutput("00B7\x1a", "+CMGS: ", "+CMGS: 0\r\n+X: "), &[]),
];

/// The simulator, with a mutation between it and its host.
struct MutatedLink<'s> {
    simulator: SimLink<'s>,
    mutation: Mutation,
    written: Vec<String>,
    now: Time,
    /// The number of writes after which Ctrl-C arrives.
    stop_after: Option<usize>,
}

impl Guard for MutatedLink<'_> {
    fn authorize_request(&mut self, now: Time, request: GuardRequest, recorder: &mut Recorder) -> GuardDecision {
        self.simulator.authorize_request(now, request, recorder)
    }
}

impl Link for MutatedLink<'_> {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        let text = String::from_utf8(bytes.to_vec()).unwrap();
        let input = if let ReplaceInput(original, replacement) = self.mutation {
            text.replace(original, replacement)
        } else {
            text.clone()
        };
        self.written.push(text);
        self.simulator.write(now, input.as_bytes(), recorder)
    }

    fn set_current_part(&mut self, part: PartId) {
        self.simulator.set_current_part(part);
    }

    fn wait_for_input(
        &mut self,
        deadline: Option<Time>,
        buffer: &mut Vec<u8>,
        recorder: &mut Recorder,
    ) -> (Time, WakeReason) {
        if self.stop_after.take_if(|write_count| *write_count <= self.written.len()).is_some() {
            return (self.now, WakeReason::Stop);
        }
        let (now, reason) = self.simulator.wait_for_input(deadline, buffer, recorder);
        self.now = now;
        if let ReplaceOutput(trigger, original, replacement) = self.mutation
            && self.written.last().is_some_and(|last| last.contains(trigger))
        {
            *buffer = String::from_utf8_lossy(buffer).replace(original, replacement).into_bytes();
        }
        (self.now, reason)
    }
}

impl MutatedLink<'_> {
    /// Returns the simulator's whole output for `line`, bypassing the mutation.
    fn run_command(&mut self, line: &str) -> String {
        let mut output = String::new();
        let mut buffer = Vec::new();
        let recorder = &mut Recorder::default();
        self.simulator.write(self.now, format!("{line}\r").as_bytes(), recorder);
        let deadline = self.now + Span::secs(1);
        while self.simulator.wait_for_input(Some(deadline), &mut buffer, recorder).1 == WakeReason::Bytes {
            output += &String::from_utf8_lossy(&buffer);
        }
        self.now = deadline;
        output
    }

    fn run_check(&mut self, config: &RunConfig, scenario: &Scenario) -> Report {
        let mut recorder = Recorder::new(config, Seed(1), scenario);
        let mut modem = ModemUnderTest::new(self, config, &scenario.messages, &mut recorder);
        let readiness = Readiness::assess_readiness(&mut modem);
        run_suite(modem, readiness, |_| {})
    }
}

fn with_modem<T>(
    profile: Profile,
    seed: u64,
    mutation: Mutation,
    action: impl FnOnce(MutatedLink<'_>, &RunConfig, &Scenario) -> T,
) -> T {
    let config = RunConfig { profile, ..RunConfig::default() };
    let scenario = Scenario { messages: make_test_messages(get_reserved_test_number(0)), ..Scenario::default() };
    let simulator = SimLink::new(SimModem::new(&config, Seed(seed), &scenario));
    action(
        MutatedLink { simulator, mutation, written: Vec::new(), now: Time::START, stop_after: None },
        &config,
        &scenario,
    )
}

fn check_mutant(mutation: Mutation) -> Report {
    let toml = match mutation {
        Quirk(quirk) => format!("modem.quirks = [\"{quirk}\"]"),
        Outcome(outcome) => format!("send.outcomes.{outcome} = 1.0"),
        _ => String::new(),
    };
    with_modem(Profile::parse(&toml).unwrap(), 1, mutation, |mut modem, config, scenario| {
        modem.run_check(config, scenario)
    })
}

fn get_test_names(report: &Report, status: TestStatus) -> BTreeSet<&'static str> {
    report.clauses.iter().filter(|test| test.result == status).map(|test| test.name).collect()
}

#[test]
fn every_test_has_a_mutation_and_only_earlier_prerequisites() {
    let names: Vec<_> = cases::list_tests().map(|test| test.name).collect();
    assert_eq!(names, MUTATIONS.iter().map(|mutation| mutation.0).collect::<Vec<_>>());
    for (index, test) in cases::list_tests().enumerate() {
        assert!(!names[..index].contains(&test.name), "{} is listed twice", test.name);
        assert!(test.prerequisites.iter().all(|prerequisite| names[..index].contains(prerequisite)), "{}", test.name);
    }
}

#[test]
fn each_mutation_fails_only_the_expected_tests() {
    assert_eq!(get_test_names(&check_mutant(Mutation::None), TestStatus::Pass).len(), MUTATIONS.len());
    let mut errors = Vec::new();
    for &(name, mutation, others) in MUTATIONS {
        let report = check_mutant(mutation);
        let mut affected: BTreeSet<_> = others.iter().copied().chain([name]).collect();
        // A modem that never prompts cannot send.
        let expected_exit = if name == "prompt" { Exit::BenchError } else { Exit::Failed };
        let fails_as_expected = get_test_names(&report, TestStatus::Fail) == affected && report.exit == expected_exit;
        for test in cases::list_tests() {
            if test.prerequisites.iter().any(|prerequisite| affected.contains(prerequisite)) {
                affected.insert(test.name);
            }
        }
        if !fails_as_expected || !get_test_names(&report, TestStatus::Skip).is_subset(&affected) {
            let not_passed = report.clauses.iter().filter(|test| test.result != TestStatus::Pass);
            errors.push(format!(
                "{name}: {mutation:?}\n{}",
                not_passed.map(|test| format!("{test}\n")).collect::<String>()
            ));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn settings_are_restored_after_ctrl_c_at_any_write() {
    const READ_SETTINGS: &str = "AT+CMEE?;+CMGF?;+CSCS?;+CREG?;+CNMI?;+CPMS?;+CSMS?;+CFUN?;+CSCA?";
    let initial_settings = [
        "AT",
        "ATE0+CMEE=2;+CMGF=1;+CSCS=\"IRA\";+CREG=2;+CNMI=2,2,0,1,0;+CPMS=\"ME\",\"SM\",\"ME\"",
        "ATV0+CMEE=1;+CNMI=1,1",
        "ATQ1",
        "AT+CFUN=4",
    ];
    for initial_setting in initial_settings {
        let is_interrupted = |write_count: usize| {
            with_modem(Profile::default(), 1, Mutation::None, |mut modem, config, scenario| {
                modem.run_command(initial_setting);
                let before = modem.run_command(READ_SETTINGS);
                modem.stop_after = Some(write_count);
                let report = modem.run_check(config, scenario);
                modem.run_command("AT");
                assert_eq!(
                    modem.run_command(READ_SETTINGS),
                    before,
                    "{initial_setting}, and then {:#?}",
                    modem.written
                );
                std::assert_matches!(report.exit, Exit::Interrupted | Exit::Passed, "{report:#?}");
                report.exit == Exit::Interrupted
            })
        };
        assert!((0..).take_while(|&write_count| is_interrupted(write_count)).count() > MUTATIONS.len());
    }
}

#[test]
fn no_profile_causes_a_message_read_a_saved_setting_or_a_third_submission() {
    for (name, _) in crate::config::profile::BUILT_IN_PROFILES {
        let profile = Profile::load(name).unwrap().into_simulated();
        for seed in 0..if profile.send.swarm { 60 } else { 3 } {
            let written = with_modem(profile.clone(), seed, Mutation::None, |mut modem, config, scenario| {
                assert_eq!(modem.run_check(config, scenario).clauses.len(), MUTATIONS.len());
                modem.written.concat().to_uppercase()
            });
            for command in ["+CMGR", "+CMGL", "+CMGD", "+CMGW", "+CMSS", "&W", "&F", "Z", "+CSAS", "+CRES", "+CSCA="] {
                assert!(!written.contains(command), "{command} under {name} with seed {seed}");
            }
            assert!(written.matches('\x1a').count() <= 2, "{name} with seed {seed}");
        }
    }
}

#[test]
fn manual_lists_every_test() {
    let manual = include_str!("../../../docs/check.md");
    for test in cases::list_tests() {
        let row = manual.lines().find(|line| line.starts_with('|') && line.contains(&format!("`{}`", test.name)));
        assert!(row.is_some_and(|row| row.contains(test.standard)), "{}", test.name);
    }
}
