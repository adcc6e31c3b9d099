//! A model of the queue in terms of outcomes, without AT traffic. The byte-level run must match it, attempt for attempt.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::support::{TempWorkspace, make_seeded_config};

const SECOND: u64 = 1_000_000;

/// The result of a submission, as the sender observes it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Observation {
    Confirmed,
    ConfirmedAfter(u64),
    Failure(&'static str),
}

/// An outcome's name, whether the network has the part, and what the sender observes.
type Outcome = (&'static str, bool, Observation);

const TEMPORARY: Observation = Observation::Failure("temporary");
const PERMANENT: Observation = Observation::Failure("permanent");
const UNKNOWN: Observation = Observation::Failure("unknown");
const OK: Outcome = ("ok", true, Observation::Confirmed);
const OUTCOMES: [Outcome; 25] = [
    OK,
    ("urc", true, Observation::Confirmed),
    ("reference-without-ok", true, Observation::Confirmed),
    ("reply-late:48s", true, Observation::ConfirmedAfter(48)),
    ("reply-late:200s", true, Observation::ConfirmedAfter(200)),
    ("cms:42", false, TEMPORARY),
    ("cme:30", false, TEMPORARY),
    ("no-prompt", false, TEMPORARY),
    ("early-ok", false, TEMPORARY),
    ("outage:30s", false, TEMPORARY),
    ("cms:1", false, PERMANENT),
    ("cme:3", false, PERMANENT),
    ("sim-gone", false, PERMANENT),
    ("cms:500", false, UNKNOWN),
    ("error", false, UNKNOWN),
    ("silence", false, UNKNOWN),
    ("ok-without-reference", false, UNKNOWN),
    ("reboot", false, UNKNOWN),
    ("silent-reboot", false, UNKNOWN),
    ("stuck-busy", false, UNKNOWN),
    ("mute:4m", false, UNKNOWN),
    ("sent-but-cms:332", true, UNKNOWN),
    ("reply-lost", true, UNKNOWN),
    ("unplug:3s", true, UNKNOWN),
    ("garbled", true, UNKNOWN),
];

#[derive(Clone, Debug)]
struct Flags {
    max_attempts: u32,
    backoff: u64,
    timeout: u64,
    retry_on: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
struct Job {
    part_count: usize,
    queue_seconds: u64,
    script: VecDeque<Outcome>,
    attempts: u32,
    confirmed_count: usize,
    /// Whether the network has accepted the next part.
    accepted: bool,
    /// Whether a submission of the next part had an unknown result.
    may_be_accepted: bool,
    duplicates: u64,
    backoff: u64,
}

impl Job {
    /// Returns the attempt's result, and the message's state if this was its last.
    fn run_attempt(&mut self, flags: &Flags) -> (&'static str, Option<&'static str>) {
        self.attempts += 1;
        let (result, is_retryable) = loop {
            let (_, accepted, observation) = self.script.pop_front().unwrap_or(OK);
            self.duplicates += u64::from(accepted && self.accepted);
            if let Observation::Failure(kind) = observation {
                self.accepted |= accepted;
                self.may_be_accepted |= observation == UNKNOWN;
                self.backoff = flags.backoff;
                break (if observation == UNKNOWN { "unknown" } else { "refused" }, flags.retry_on.contains(&kind));
            }
            self.confirmed_count += 1;
            self.accepted = false;
            self.may_be_accepted = false;
            self.backoff = 0;
            match observation {
                // The attempt has timed out, but the late reply still confirms the part.
                Observation::ConfirmedAfter(delay) if delay >= flags.timeout => break ("unknown", true),
                _ if self.confirmed_count == self.part_count => break ("sent", false),
                _ => {}
            }
        };
        let state = match self.part_count - self.confirmed_count {
            0 => Some("sent"),
            _ if is_retryable && self.attempts < flags.max_attempts => None,
            1 if self.may_be_accepted => Some("unknown"),
            _ => Some("unreachable"),
        };
        (result, state)
    }
}

/// Runs the jobs' scripts through the binary, and returns the lines of its log.
fn run_jobs(jobs: &[Job], flags: &Flags) -> Vec<Value> {
    let format_message = |(index, job): (usize, &Job)| {
        let text = format!("{index:.<length$}", length = 153 * (job.part_count - 1) + 20);
        // Explicit `ok` outcomes prevent a lasting outage from changing later submissions.
        let faults: Vec<_> = job.script.iter().chain(&[OK; 3]).map(|outcome| outcome.0).collect();
        format!(
            "[[message]]\nto = '+447700900123'\ntext = '{text}'\nat = '{}s'\nfaults = {faults:?}\n",
            job.queue_seconds
        )
    };
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", jobs.iter().enumerate().map(format_message).collect::<String>());
    let Flags { max_attempts, backoff, timeout, retry_on } = flags;
    workspace.run_json(&format!(
        "run --scenario case.toml --profile clean --seed 1 --log log --max-attempts {max_attempts} \
         --backoff {backoff}s --timeout {timeout}s --retry-on {}",
        retry_on.join(",")
    ));
    workspace.read_log_lines("log")
}

fn generate_flags() -> impl Strategy<Value = Flags> {
    (
        1..=4u32,
        select(&[0, 7, 500]),
        select(&[20, 60, 180, 300]),
        subsequence(&["temporary", "permanent", "unknown"], 1..=3),
    )
        .prop_map(|(max_attempts, backoff, timeout, retry_on)| Flags { max_attempts, backoff, timeout, retry_on })
}

fn generate_job() -> impl Strategy<Value = Job> {
    let script = vec(prop_oneof![1 => Just(OK), 3 => select(&OUTCOMES)], 0..6);
    (1..=3usize, prop_oneof![Just(0), 0..30u64, 0..900u64], script).prop_map(|(part_count, queue_seconds, script)| {
        Job { part_count, queue_seconds, script: script.into(), ..Job::default() }
    })
}

fn select_outcome(predicate: fn(&Outcome) -> bool) -> impl Strategy<Value = Outcome> {
    select(OUTCOMES.into_iter().filter(predicate).collect::<Vec<_>>())
}

/// Generates a final state, then faults that produce it. Yields the job, state, attempt count and duplicate count.
fn generate_job_with_final_state() -> impl Strategy<Value = (Job, &'static str, usize, usize)> {
    let refusals = vec(select_outcome(|outcome| [TEMPORARY, PERMANENT].contains(&outcome.2)), 3);
    let unconfirmed_acceptances = vec(select_outcome(|outcome| outcome.1 && outcome.2 == UNKNOWN), 3);
    let result = (select(&["sent", "unreachable", "unknown"]), 1..=3usize, 0..3usize, 1..=3usize);
    (result, refusals, unconfirmed_acceptances).prop_map(
        |((state, attempts, duplicates, part_count), refusals, unconfirmed)| {
            let (attempts, failures, copies) = match state {
                "sent" => (attempts, attempts - 1, duplicates.min(attempts - 1)),
                "unknown" => (3, 3, duplicates + 1),
                _ => (3, 3, 0),
            };
            let failing = unconfirmed.into_iter().take(copies).chain(refusals).take(failures);
            let script = std::iter::repeat_n(OK, part_count - 1).chain(failing).collect();
            (Job { part_count, script, ..Job::default() }, state, attempts, copies - usize::from(state == "unknown"))
        },
    )
}

proptest! {
    #![proptest_config(make_seeded_config(200))]

    #[test]
    fn the_run_matches_the_model(mut jobs in vec(generate_job(), 1..7), flags in generate_flags()) {
        let lines = run_jobs(&jobs, &flags);
        // The model has no clock, so it reads the queue times and the attempt times from the log.
        let mut queue = VecDeque::new();
        let mut expected_events = VecDeque::new();
        let mut final_state_count = 0;
        for line in &lines {
            let now = line["us"].as_u64().unwrap_or(0);
            let id = line["message"].as_u64().unwrap_or(0) as usize;
            match line["event"].as_str().unwrap() {
                "queued" => {
                    prop_assert_eq!(now, jobs[id - 1].queue_seconds * SECOND);
                    queue.push_back((id, now));
                }
                "begin" => {
                    let (next, not_before) = queue.pop_front().unwrap();
                    prop_assert!(id == next && now >= not_before && expected_events.is_empty(), "{line}");
                    let (result, state) = jobs[id - 1].run_attempt(&flags);
                    expected_events.push_back(json!([id, jobs[id - 1].attempts, result]));
                    expected_events.extend(state.map(|state| json!([id, jobs[id - 1].attempts, state])));
                }
                "attempt" => {
                    prop_assert_eq!(expected_events.pop_front(), Some(json!([id, line["attempt"], line["result"]])));
                    queue.extend(expected_events.is_empty().then_some((id, now + jobs[id - 1].backoff * SECOND)));
                }
                "outcome" => {
                    prop_assert_eq!(expected_events.pop_front(), Some(json!([id, line["attempts"], line["state"]])));
                    final_state_count += 1;
                }
                _ => {}
            }
        }
        prop_assert_eq!(final_state_count, jobs.len());
        prop_assert_eq!(&lines.last().unwrap()["duplicates"], jobs.iter().map(|job| job.duplicates).sum::<u64>());
    }
}

proptest! {
    #![proptest_config(make_seeded_config(60))]

    #[test]
    fn faults_derived_from_a_final_state_produce_that_state(cases in vec(generate_job_with_final_state(), 1..8)) {
        let flags = Flags { max_attempts: 3, backoff: 0, timeout: 180, retry_on: vec!["temporary,permanent,unknown"] };
        let lines = run_jobs(&cases.iter().map(|(job, ..)| job.clone()).collect::<Vec<_>>(), &flags);
        for (id, (_, state, attempts, _)) in (1..).zip(&cases) {
            let result = lines.iter().find(|line| line["event"] == "outcome" && line["message"] == id).unwrap();
            prop_assert_eq!(json!([result["state"], result["attempts"]]), json!([state, attempts]));
        }
        prop_assert_eq!(&lines.last().unwrap()["duplicates"], cases.iter().map(|case| case.3).sum::<usize>());
    }
}
