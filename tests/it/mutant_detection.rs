//! Mutation tests of the rig: each injected bug is detected under `hostile`, by the expected property, and shrunk.

use gsmrig::{Case, Profile, Property, Report, Seed, Sweep, Verdict};

use crate::mutant_sender::{Bug, MutantSender};

const BASE_SEED_COUNT: u64 = 20;

fn create_hostile_sweep() -> Sweep {
    Sweep::new(Profile::load("hostile").unwrap()).seed(Seed(0))
}

#[test]
fn the_sender_without_a_bug_passes() {
    let report = create_hostile_sweep().seeds(500).run_sender(|| MutantSender::new(None));
    report.assert_pass();
    assert!(report.summary().sent > report.summary().messages * 3 / 4, "{report}");
}

#[test]
fn the_sender_without_a_bug_passes_without_announcing_attempts() {
    create_hostile_sweep().seeds(300).run_sender(|| MutantSender::without_announcements(None)).assert_pass();
}

/// With `--nocapture` this prints a row of the table in docs/library.md.
fn assert_detected(name: &str, bug: Bug, property: Property, expected_text: &str) {
    // Several bugs also violate `progress`, which would hide the property that identifies them.
    let run_sweep = |sweep: Sweep| sweep.allow(Property::Progress).run_sender(move || MutantSender::new(Some(bug)));
    let measure_detection = |report: Report| {
        let (case, violation) = report.shrunk().unwrap_or_else(|| panic!("{bug:?} was not detected:\n{report}"));
        assert!(violation.property == property && violation.detail.contains(expected_text), "{report}");
        assert!(case.messages().len() <= 3 && case.fault_count() <= 3, "{report}");
        assert!(violation.story.iter().any(|line| line.contains("AT+CMGS")), "{report}");

        let regression_sweep = create_hostile_sweep().seeds(0).case(Case::parse(&case.to_string()).unwrap());
        assert_eq!(run_sweep(regression_sweep.clone()).summary().violations[0].property, property, "{report}");
        assert_eq!(
            regression_sweep.run_sender(|| MutantSender::new(None)).summary().verdict,
            Verdict::Pass,
            "{report}"
        );
        [report.summary().scenarios.unwrap() as usize, case.messages().len(), case.fault_count()]
    };
    let rows: Vec<_> = (0..BASE_SEED_COUNT)
        .map(|base| {
            measure_detection(run_sweep(create_hostile_sweep().seed(Seed(base)).seeds(1000).jobs(1).fail_fast()))
        })
        .collect();
    let [seeds, messages, faults] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column]).max().unwrap());
    println!("| {} | `{property}` | {} | {seeds} | {messages} | {faults} |", name.replace('_', " "), rows[0][0]);
}

macro_rules! mutation_tests {
    ($($name:ident: $bug:ident breaks $property:ident, $expected_text:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_detected(stringify!($name), Bug::$bug, Property::$property, $expected_text);
        }
    )*};
}

mutation_tests! {
    a_bare_ok_taken_for_success: BareOkIsSuccess breaks NoFalseSent, "was reported sent";
    a_late_reply_credited_to_the_next_message: LateReplyCreditedToNext breaks NoFalseSent, "was reported sent";
    sent_after_the_first_part: SentAfterFirstPart breaks NoFalseSent, "cannot be joined into the whole";
    a_new_reference_on_each_retry: NewReferenceOnRetry breaks NoFalseSent, "cannot be joined into the whole";
    a_timeout_taken_for_a_refusal: TimeoutIsRefusal breaks NoFalseFailure, "has all of it";
    only_the_last_attempt_decides: LastAttemptDecides breaks NoFalseFailure, "has all of it";
    the_whole_message_resent: WholeMessageResent breaks NoResend, "submitted again";
    no_carrier_taken_for_a_failure: NoCarrierIsFailure breaks NoResend, "submitted again";
    the_reference_parsed_from_a_single_read: ReferenceParsedFromOneRead breaks NoResend, "submitted again";
    an_escape_pair_split: EscapePairSplit breaks Intact, "reached the network as";
    a_surrogate_pair_split: SurrogatePairSplit breaks Intact, "reached the network as";
    unicode_turned_into_question_marks: UnicodeBecomesQuestionMarks breaks Intact, "?";
    one_attempt_too_many: OneAttemptTooMany breaks AttemptCap, "got attempt 4";
    a_retry_at_the_front: RetryAtFront breaks Fifo, "ahead of it";
    no_initialization_after_a_reboot: NoInitializationAfterReboot breaks Protocol, "text mode";
    a_length_that_counts_the_service_centre: LengthCountsServiceCentre breaks Protocol, "was declared as";
    a_probe_while_the_result_is_pending: ProbesWhileWaiting breaks Protocol, "before its result";
    waiting_for_the_prompt_forever: WaitsForPromptForever breaks Settled, "never reached a state";
    a_message_dropped_with_the_port: DroppedWithThePort breaks Settled, "never reached a state";
    sent_reported_early_and_retracted: SentIsRetracted breaks Settled, "was reported sent, and later";
}
