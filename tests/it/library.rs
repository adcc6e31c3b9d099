//! The public API: cases, policies, identical messages, and senders that panic, loop or hang.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gsmrig::{
    Case, Cause, FailedAttempt, Input, Profile, Promises, Property, Reply, ReplyReader, Report, RetryPolicy, Seed,
    Sender, Span, Sweep, Time, Verdict, Wire,
};
use proptest::prelude::*;

use crate::mutant_sender::{Bug, MutantSender};
use crate::support::make_seeded_config;

fn create_sweep(profile: &str) -> Sweep {
    Sweep::new(Profile::load(profile).unwrap()).seed(Seed(7)).seeds(3).messages(5)
}

/// Returns a sweep of one case, with one message of `text` for each list in `faults`.
fn create_case_sweep(text: &str, faults: &[&str]) -> Sweep {
    let format_message = |faults| format!("[[message]]\nto = '+447700900123'\ntext = '{text}'\nfaults = [{faults}]\n");
    create_sweep("clean").seeds(0).case(Case::parse(&faults.iter().map(format_message).collect::<String>()).unwrap())
}

fn get_failed_properties(report: &Report) -> Vec<Property> {
    let mut properties: Vec<_> = report.summary().violations.iter().map(|violation| violation.property).collect();
    properties.dedup();
    properties
}

type FaultAction = fn(&mut Wire<'_>);

/// A correct sender until it receives `ERROR`, after which every call runs `fault`.
struct FaultySender {
    sender: MutantSender,
    fault: FaultAction,
    fault_time: Option<Time>,
}

impl Sender for FaultySender {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        if matches!(input, Input::Bytes(bytes) if bytes.windows(5).any(|window| window == b"ERROR")) {
            self.fault_time = Some(wire.now());
        }
        if self.fault_time.is_some() { (self.fault)(wire) } else { self.sender.handle(wire, input) }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.fault_time.or(self.sender.poll_timeout())
    }

    fn is_done(&self) -> bool {
        self.sender.is_done()
    }

    fn promises(&self) -> Promises {
        self.sender.promises()
    }
}

fn run_faulty_sender(sweep: Sweep, fault: FaultAction) -> Report {
    sweep.run_sender(move || FaultySender { sender: MutantSender::new(None), fault, fault_time: None })
}

fn block_forever() -> ! {
    loop {
        std::thread::park();
    }
}

#[test]
fn a_sender_that_panics_or_loops_is_one_violation_for_each_seed_and_shrinks() {
    let variants: [(FaultAction, &str); 3] = [
        (|_| panic!("invalid {}", "state"), "panicked at tests/it/library.rs:"),
        (
            |wire| loop {
                wire.write(b"")
            },
            "in a loop inside one call",
        ),
        (|_| {}, "in an infinite loop"),
    ];
    for (fault, expected_text) in variants {
        let report = run_faulty_sender(create_sweep("mixed-errors").messages(20), fault);
        let summary = report.summary();
        assert_eq!((summary.scenarios, summary.failed_scenarios, summary.violations.len()), (Some(3), Some(3), 3));
        assert!(summary.violations.iter().all(|violation| violation.detail.contains(expected_text)), "{report}");
        let (case, violation) = report.shrunk().unwrap();
        assert_eq!((case.messages().len(), case.fault_count(), violation.seed), (1, 1, Seed(7)));
        assert!(violation.detail.contains(expected_text) && report.to_string().lines().count() < 70, "{report}");
    }
}

#[test]
fn a_panic_in_the_constructor_is_a_violation_with_a_seed() {
    let sender_report = create_sweep("clean").run_sender(|| -> MutantSender { panic!("no configuration") });
    let policy_report = create_sweep("clean").run_policy(|| -> RecordingPolicy { panic!("no configuration") });
    for report in [sender_report, policy_report] {
        let first = &report.summary().violations[0];
        assert_eq!((first.property, first.seed), (Property::Settled, Seed(7)));
        assert!(first.detail.ends_with("no configuration"), "{report}");
    }
}

#[test]
fn caught_panics_are_not_printed() {
    let arguments = ["--exact", "library::a_panic_in_the_constructor_is_a_violation_with_a_seed", "--nocapture"];
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

#[test]
fn a_sender_that_never_returns_is_a_violation_with_its_seed() {
    let hang_timeout = Duration::from_millis(200);
    let refusing = Profile::parse("send.outcomes = { error = 1.0 }").unwrap();
    let reports = [
        (
            run_faulty_sender(Sweep::new(refusing).seed(Seed(7)).jobs(1).patience(hang_timeout), |_| block_forever()),
            Seed(7),
        ),
        (
            run_faulty_sender(create_case_sweep("hello", &["'error'"]).patience(hang_timeout), |_| block_forever()),
            Seed(0),
        ),
        (
            create_sweep("clean").jobs(1).patience(hang_timeout).run_sender(|| -> MutantSender { block_forever() }),
            Seed(7),
        ),
    ];
    for (report, seed) in reports {
        let first = &report.summary().violations[0];
        assert!(first.detail.contains("never returned") && first.seed == seed, "{report}");
    }
}

#[test]
fn a_stuck_sender_is_one_violation_attributed_to_the_current_message() {
    let report = create_case_sweep("a", &["", "'no-prompt'", "", ""])
        .run_sender(|| MutantSender::new(Some(Bug::WaitsForPromptForever)));
    let [violation] = &report.summary().violations[..] else { panic!("{report}") };
    assert!(violation.to_string().contains("message 2 never reached a state, nor did 2 others"), "{report}");
}

#[test]
fn identical_messages_are_checked_by_count() {
    let long = "x".repeat(200);
    for text in ["same", &long] {
        let check_faults = |faults: &[&str], bug| {
            get_failed_properties(
                &create_case_sweep(text, faults)
                    .require(Property::AtMostOnce)
                    .run_sender(move || MutantSender::without_announcements(bug)),
            )
        };
        assert_eq!(check_faults(&["", "", ""], None), []);
        assert_eq!(check_faults(&["'cms:42', 'cms:42', 'cms:42'", "", "'cms:42'"], None), []);
        assert_eq!(check_faults(&["'ok', 'cms:42'", "'ok', 'cms:42'"], None), []);
        assert_eq!(check_faults(&["", "'reply-lost'"], None), [Property::AtMostOnce], "{text}");
        assert_eq!(check_faults(&["", "'ok-without-reference'"], Some(Bug::BareOkIsSuccess)), [Property::NoFalseSent]);
    }
}

#[test]
fn many_identical_messages_raise_no_false_alarm() {
    for length in [0, 20, 200, 400] {
        let messages = format!("[[message]]\nto = '+447700900123'\ntext = '{}'\n", "x".repeat(length)).repeat(6);
        let parse_case = |seed| Case::parse(&format!("seed = '{seed}'\n{messages}")).unwrap();
        (0..150)
            .map(parse_case)
            .fold(create_sweep("hostile"), Sweep::case)
            .run_sender(|| MutantSender::without_announcements(None))
            .assert_pass();
    }
}

#[test]
fn a_high_latency_shrinks_to_a_late_reply() {
    let slow_profile = Profile::parse("send.latency = { median = '3s', p99 = '25s' }").unwrap();
    let sweep = Sweep::new(slow_profile).seed(Seed(0)).require(Property::AtMostOnce).fail_fast();
    let report = sweep.run_sender(|| MutantSender::new(None));
    let (case, _) = report.shrunk().unwrap();
    assert!(case.messages().len() == 1 && case.to_string().contains("faults = [\"reply-late:30s\"]"), "{report}");
}

#[test]
fn a_random_latency_becomes_an_explicit_fault() {
    // It declares a longer timeout than it uses, so it resends after a result that took 30 to 60 s.
    let report = Sweep::new(Profile::parse("send.latency = { median = '3s', p99 = '20s' }").unwrap())
        .seed(Seed(0))
        .allow(Property::Protocol)
        .fail_fast()
        .run_sender(|| MutantSender::with_declared_timeout(Span::secs(60)));
    let (case, violation) = report.shrunk().unwrap();
    assert_eq!((violation.property, case.messages().len(), case.fault_count()), (Property::NoResend, 1, 1), "{report}");
}

/// Records each failure and retries it after a minute without limit, although it declares two attempts.
struct RecordingPolicy(Arc<Mutex<Vec<FailedAttempt>>>);

impl RetryPolicy for RecordingPolicy {
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
        self.0.lock().unwrap().push(*failed);
        Some(Span::secs(60))
    }

    fn max_attempts(&self) -> u32 {
        2
    }
}

#[test]
fn a_policy_receives_each_failure_and_its_attempt_cap_is_enforced() {
    let failures = Arc::<Mutex<Vec<_>>>::default();
    let log = failures.clone();
    let report =
        create_case_sweep("hello", &["", "'cms:42', 'silence'"]).run_policy(move || RecordingPolicy(log.clone()));
    assert_eq!(get_failed_properties(&report), [Property::AttemptCap]);
    let failures = failures.lock().unwrap();
    let actual: Vec<_> =
        failures[..2].iter().map(|failed| (failed.message.index(), failed.attempt, failed.cause)).collect();
    assert_eq!(actual, [(1, 1, Cause::Cms(42)), (1, 2, Cause::Timeout)]);
    assert_eq!(failures[1].at - failures[0].at, Span::secs(60 + 180));
}

/// Never retries.
struct SingleAttemptPolicy;

impl RetryPolicy for SingleAttemptPolicy {
    fn retry(&mut self, _: &FailedAttempt) -> Option<Span> {
        None
    }

    fn max_attempts(&self) -> u32 {
        1
    }
}

#[test]
fn a_case_is_run_and_checked_with_its_own_timeout() {
    let parse_case = |timeout: &str| {
        let messages = "[[message]]\nto = '+447700900123'\ntext = 'a'\nfaults = ['silence']\n\
            [[message]]\nto = '+447700900123'\ntext = 'b'\nfaults = ['reply-late:20s']";
        Case::parse(&format!("sender.timeout = '{timeout}'\n{messages}")).unwrap()
    };
    for sweep in [create_sweep("clean"), create_sweep("clean").timeout(Span::secs(60))] {
        let sweep = sweep.seeds(0).case(parse_case("15s")).case(parse_case("400s"));
        sweep.clone().run_policy(|| SingleAttemptPolicy).assert_pass();
        let failures = Arc::<Mutex<Vec<_>>>::default();
        let log = failures.clone();
        _ = sweep.allow(Property::AttemptCap).run_policy(move || RecordingPolicy(log.clone()));
        let first_failure_time = failures.lock().unwrap()[0].at - Time::START;
        assert!((Span::secs(15)..Span::secs(60)).contains(&first_failure_time), "{first_failure_time}");
    }
}

#[test]
fn a_case_is_checked_by_its_own_rules() {
    let report = create_sweep("hostile").seeds(100).require(Property::AtMostOnce).run();
    let sweep = create_sweep("clean").case(Case::parse(&report.shrunk().unwrap().0.to_string()).unwrap());
    assert_eq!(get_failed_properties(&sweep.clone().run()), [Property::AtMostOnce]);
    sweep.clone().allow(Property::AtMostOnce).run().assert_pass();
    sweep.run_policy(|| SingleAttemptPolicy).assert_pass();
}

#[test]
fn a_bound_of_one_counts_every_message_of_user_code() {
    let sweep = create_sweep("flaky").seeds(1).messages(100).expect("sent>=1".parse().unwrap());
    let report = sweep.run_policy(|| SingleAttemptPolicy);
    assert!(
        report.summary().verdict == Verdict::Fail && report.to_string().contains("Shrunk to 1 message"),
        "{report}"
    );
}

#[test]
fn the_report_shows_how_to_reproduce_the_failure() {
    let sweep = create_sweep("hostile").seeds(100).require(Property::AtMostOnce);
    let report = sweep.clone().run();
    let first = &report.summary().violations[0];
    assert!(report.to_string().contains(&format!(".seed(Seed({})).seeds(1)", first.seed)), "{report}");
    assert_eq!(&sweep.seed(first.seed).seeds(1).run().summary().violations[0], first);
}

#[test]
fn invalid_settings_never_pass() {
    let invalid_sweeps = [
        (create_sweep("clean").seeds(0), "would run nothing"),
        (create_sweep("clean").messages(0), "number of messages"),
        (create_case_sweep("hello", &[""]).timeout(Span::ZERO), "timeout"),
        (create_sweep("clean").require(Property::Fifo).allow(Property::Fifo), "both required and allowed"),
        (create_sweep("clean").expect("sent>=0.999".parse().unwrap()), "use .seeds("),
    ];
    for (sweep, expected_text) in invalid_sweeps {
        let report = sweep.run();
        assert!(report.summary().verdict == Verdict::Error && report.to_string().contains(expected_text), "{report}");
    }
    assert!(Case::parse("seed = '1'").unwrap_err().to_string().contains("holds no message"));
}

proptest! {
    #![proptest_config(make_seeded_config(200))]

    #[test]
    fn replies_do_not_depend_on_read_boundaries(chunk_size in 1..40usize) {
        let bytes = b"\xff\r\nRING\r\n\r\n> \r\n> quoted\r\n\0\r\n+CMS ERROR: 42\r\n+CMGS: 9\r\n\r\nOK\r\nRDY\r\n";
        let mut reader = ReplyReader::default();
        let mut replies = Vec::new();
        for chunk in bytes.chunks(chunk_size) {
            replies.extend(reader.read(chunk, !replies.contains(&Reply::Prompt)));
        }
        let make_other_reply = |line: &str| Reply::Other(line.to_owned());
        let error = Reply::Error(Cause::Cms(42));
        let reference = Reply::Reference(9);
        prop_assert_eq!(
            replies,
            [make_other_reply("RING"), Reply::Prompt, make_other_reply("> quoted"), error, reference, Reply::Ok, Reply::Restarted]
        );
    }

    #[test]
    fn a_case_round_trips_through_its_text(text in "(\\PC|[\\x00-\\x1f\\x7f-\\x9f\u{2028}\u{202e}\u{feff}\u{fffd}\u{e0041}\"'\\\\😀]){0,40}") {
        let escaped: String = text.chars().map(|character| format!("\\U{:08X}", u32::from(character))).collect();
        let case = Case::parse(&format!("[[message]]\nto = '+447700900123'\ntext = \"{escaped}\"")).unwrap();
        prop_assert_eq!(&case.messages()[0].text, &text);
        let printed = case.to_string();
        prop_assert!(printed.lines().count() == 3 && !printed.contains(|c: char| c.is_control() && c != '\n'));
        prop_assert_eq!(Case::parse(&printed).unwrap(), case);
    }
}
