//! The worker threads of a sweep. They take seeds in batches, and a thread that hangs is detached.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::SweepConfig;
use super::exhaustive::FirstVerdict;
use super::failure_table::{FailureTable, KnownFailure};
use super::isolation::create_hang_result;
use super::known::FailureFilter;
use super::results::{ScenarioIndex, SweepResults};
use crate::checker::Property;
use crate::checker::recorder::{Recorder, ScenarioResult};
use crate::checker::summary::FaultResult;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, Scenario};
use crate::run::SystemUnderTest;
use crate::run::shrink::create_outcome_collector;

const MESSAGES_PER_BATCH: u64 = 20_000;
/// Scenarios of an external sender mostly wait, so each core can run several.
const EXTERNAL_JOBS_PER_CORE: usize = 8;
/// Under virtual time a scenario waits only for the kernel, mainly while its namespaces are destroyed.
const VIRTUAL_TIME_JOBS_PER_CORE: usize = 2;
/// Each job uses a few of the 1,024 descriptors and one of the 128 inotify instances that a user has by default.
const EXTERNAL_JOBS_MAX: usize = 32;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The value of `CurrentSeedIndex` while its worker runs no scenario.
const IDLE: u64 = u64::MAX;

/// The index of the seed that a worker is running. The alignment prevents false sharing.
#[repr(align(128))]
struct CurrentSeedIndex(AtomicU64);

struct Batch {
    index: u64,
    results: SweepResults,
}

struct SharedState {
    config: SweepConfig,
    system: Arc<dyn SystemUnderTest>,
    known_failures: Vec<KnownFailure>,
    /// The number of seeds in this shard.
    seed_count: u64,
    batch_size: u64,
    next_batch_index: AtomicU64,
    /// Under `fail_fast`, the results of later batches are discarded.
    last_batch_index: AtomicU64,
    is_halted: AtomicBool,
    /// One entry per worker.
    current_seed_indices: Vec<CurrentSeedIndex>,
}

/// Runs the seeds of `config`'s shard, and passes the number completed to `report_progress`.
pub fn run_seeds(
    config: &SweepConfig,
    system: &Arc<dyn SystemUnderTest>,
    known_failures: &[KnownFailure],
    report_progress: &dyn Fn(u64),
) -> SweepResults {
    let state = Arc::new(SharedState::new(config, system, known_failures));
    let job_count = state.current_seed_indices.len();
    let (batch_sender, batch_receiver) = mpsc::sync_channel(job_count);
    let workers = match spawn_workers(&state, batch_sender) {
        Ok(workers) => workers,
        Err(error) => {
            let fatal_error = Some((ScenarioIndex::Seed(0), format!("cannot start a worker thread: {error}")));
            return SweepResults { fatal_error, ..SweepResults::default() };
        }
    };
    tracing::debug!(worker_count = workers.len(), state.batch_size, "sweep started");

    let start_time = Instant::now();
    let mut collector = BatchCollector { fail_fast: config.stop_condition.fail_fast, ..BatchCollector::default() };
    let mut last_observed = vec![(IDLE, start_time); job_count];
    loop {
        match batch_receiver.recv_timeout(POLL_INTERVAL) {
            Ok(batch) => collector.add_batch(batch),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        report_progress(collector.results.totals.scenarios);
        if config.stop_condition.duration.is_some_and(|duration| start_time.elapsed() >= duration.into()) {
            state.is_halted.store(true, Relaxed);
        }
        if let Some(seed_index) =
            system.get_hang_timeout().and_then(|timeout| state.find_hang(&mut last_observed, timeout))
        {
            state.is_halted.store(true, Relaxed);
            collector.results.merge(create_hang_results(config, seed_index));
            return collector.results;
        }
    }
    // Panics in user code are caught per scenario, so a panic here is a bug in gsmrig and must propagate.
    for worker in workers {
        worker.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
    }
    SweepResults { is_interrupted: system.get_cancel_token().is_cancelled(), ..collector.into_results() }
}

/// Returns the number of scenarios that may run at once.
pub fn get_job_count(config: &SweepConfig, system: &dyn SystemUnderTest) -> usize {
    if system.is_board() {
        return 1;
    }
    let core_count = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let jobs_per_core = match system.is_external() {
        true if config.run_config.uses_virtual_time() => VIRTUAL_TIME_JOBS_PER_CORE,
        true => EXTERNAL_JOBS_PER_CORE,
        false => 1,
    };
    let default_job_count = (core_count * jobs_per_core).min(core_count.max(EXTERNAL_JOBS_MAX));
    config.job_count.map_or(default_job_count, NonZeroUsize::get)
}

/// Fails only if no thread can be started.
fn spawn_workers(state: &Arc<SharedState>, batch_sender: SyncSender<Batch>) -> io::Result<Vec<JoinHandle<()>>> {
    let worker_count = state.current_seed_indices.len().min(state.seed_count.try_into().unwrap_or(usize::MAX));
    let mut workers = Vec::new();
    for worker_index in 0..worker_count {
        let state = state.clone();
        let batch_sender = batch_sender.clone();
        match thread::Builder::new().spawn(move || state.run_worker(worker_index, &batch_sender)) {
            Ok(worker) => workers.push(worker),
            Err(error) if workers.is_empty() => return Err(error),
            // A container may limit the number of threads, and the result does not depend on that number.
            Err(_) => break,
        }
    }
    Ok(workers)
}

fn create_hang_results(config: &SweepConfig, seed_index: u64) -> SweepResults {
    let seed = config.base_seed.derive_nth(seed_index);
    let index = ScenarioIndex::Seed(seed_index);
    let mut results = SweepResults { failures: FailureTable::from_hang(index, seed), ..SweepResults::default() };
    results.add_scenario(index, seed, create_hang_result(seed));
    results.totals.broken.add(Property::Settled, 1);
    results.totals.scenarios = 1;
    results.totals.failed_scenarios = 1;
    results
}

/// Merges batches. Under `fail_fast` it merges them in order up to the first failure, so that the totals do not
/// depend on the number of jobs.
#[derive(Default)]
struct BatchCollector {
    fail_fast: bool,
    results: SweepResults,
    pending_batches: BTreeMap<u64, SweepResults>,
    next_batch_index: u64,
}

impl BatchCollector {
    fn add_batch(&mut self, batch: Batch) {
        if !self.fail_fast {
            return self.results.merge(batch.results);
        }
        self.pending_batches.insert(batch.index, batch.results);
        while !self.results.has_failure()
            && let Some(results) = self.pending_batches.remove(&self.next_batch_index)
        {
            self.results.merge(results);
            self.next_batch_index += 1;
        }
    }

    /// A halt can leave a gap in the batch indices, and a failure after the gap must still be reported.
    fn into_results(mut self) -> SweepResults {
        for results in self.pending_batches.into_values() {
            if !self.results.has_failure() {
                self.results.merge(results);
            }
        }
        self.results
    }
}

impl SharedState {
    fn new(config: &SweepConfig, system: &Arc<dyn SystemUnderTest>, known_failures: &[KnownFailure]) -> SharedState {
        let messages_per_batch = if system.is_external() { 1 } else { MESSAGES_PER_BATCH };
        let job_count = get_job_count(config, &**system);
        let seed_count = config.stop_condition.seed_count.map_or(u64::MAX, |total| config.shard.count_seeds(total));
        let seeds_per_batch = messages_per_batch / config.message_source.count_messages().max(1);
        SharedState {
            config: config.clone(),
            system: system.clone(),
            known_failures: known_failures.to_vec(),
            seed_count,
            // At least eight batches per job balance the load.
            batch_size: seeds_per_batch.min(seed_count / (8 * job_count as u64)).max(1),
            next_batch_index: AtomicU64::new(0),
            last_batch_index: AtomicU64::new(u64::MAX),
            is_halted: AtomicBool::new(false),
            current_seed_indices: Vec::from_fn(job_count, |_| CurrentSeedIndex(AtomicU64::new(IDLE))),
        }
    }

    fn should_continue(&self, batch_index: u64, offset: u64) -> bool {
        // The first seed runs even after the time limit, because a sweep of no scenario would pass unchecked.
        (offset == 0 || !self.is_halted.load(Relaxed))
            && batch_index <= self.last_batch_index.load(Relaxed)
            && !self.system.get_cancel_token().is_cancelled()
    }

    fn run_worker(&self, worker_index: usize, batch_sender: &SyncSender<Batch>) {
        let SweepConfig { run_config, base_seed, message_source, shard, stop_condition, .. } = &self.config;
        let current_seed_index = &self.current_seed_indices[worker_index].0;
        let mut recorder = Recorder::default();
        let mut scenario = message_source.build_scenario(*base_seed);
        let mut seed_config = run_config.clone();
        loop {
            let batch_index = self.next_batch_index.fetch_add(1, Relaxed);
            let start_offset = batch_index.saturating_mul(self.batch_size);
            if start_offset >= self.seed_count || !self.should_continue(batch_index, start_offset) {
                return;
            }
            let mut results = SweepResults::default();
            let offsets = (start_offset..self.seed_count).take(self.batch_size as usize);
            for offset in offsets.take_while(|&offset| self.should_continue(batch_index, offset)) {
                let seed_index = shard.get_seed_index(offset);
                current_seed_index.store(seed_index, Relaxed);
                let result = self.run_seed(seed_index, &mut seed_config, &mut scenario, &mut recorder, &mut results);
                // The totals cover the batch so far, so the first counterexample in them is from this scenario.
                if results.first_counterexample.is_none()
                    && !result.is_stopped
                    && run_config.rules.expect.iter().any(|expected| expected.has_counterexample(&recorder.totals.all))
                {
                    results.first_counterexample = Some(seed_index);
                }
                results.add_scenario(ScenarioIndex::Seed(seed_index), base_seed.derive_nth(seed_index), result);
                // A program that cannot be run costs a watchdog timeout for each further seed.
                if results.fatal_error.is_some() && run_config.timing.is_some() {
                    self.is_halted.store(true, Relaxed);
                }
                if stop_condition.fail_fast && results.has_failure() {
                    self.last_batch_index.fetch_min(batch_index, Relaxed);
                    break;
                }
            }
            current_seed_index.store(IDLE, Relaxed);
            results.totals = std::mem::take(&mut recorder.totals);
            if batch_sender.send(Batch { index: batch_index, results }).is_err() {
                return;
            }
        }
    }

    /// `run_config` and `scenario` are buffers that are reused between seeds.
    #[inline]
    fn run_seed(
        &self,
        seed_index: u64,
        run_config: &mut RunConfig,
        scenario: &mut Scenario,
        recorder: &mut Recorder,
        results: &mut SweepResults,
    ) -> ScenarioResult {
        let system = &*self.system;
        let sequences = self.config.fault_sequences.as_ref();
        if system.is_external() || sequences.is_some_and(|sequences| sequences.get_single_fault(seed_index).is_some()) {
            return self.run_observed_seed(seed_index, recorder, results);
        }
        let seed = self.config.base_seed.derive_nth(seed_index);
        if let MessageSource::Random(workload) = &self.config.message_source {
            workload.regenerate_scenario(seed, scenario);
        }
        if let Some(sequences) = sequences {
            sequences.write_sequence(seed_index, &mut run_config.profile.send.sequence);
        }
        recorder.start_scenario(run_config, seed, scenario);
        system.run_on_simulator(run_config, seed, scenario, recorder);
        let mut result = recorder.finish_scenario(&scenario.messages, false);
        if !result.violations.is_empty() {
            self.record_unobserved_failures(seed_index, &mut result, results);
        }
        result
    }

    fn create_failure_filter(&self) -> FailureFilter<'_> {
        let fail_fast = self.config.stop_condition.fail_fast;
        FailureFilter { system: &*self.system, known_failures: &self.known_failures, fail_fast }
    }

    /// Reruns a failed seed to collect its outcomes, so that a seed that passes needs no sink.
    #[cold]
    fn record_unobserved_failures(&self, seed_index: u64, result: &mut ScenarioResult, results: &mut SweepResults) {
        let index = ScenarioIndex::Seed(seed_index);
        let test_case = self.config.build_test_case(index, &*self.system);
        let mut recorder = Recorder::default();
        let outcomes = recorder.share_sink(create_outcome_collector(&test_case.run_config, &*self.system));
        test_case.run_scenario(&*self.system, &mut recorder);
        self.create_failure_filter().record_failures(
            index,
            &test_case,
            &outcomes.borrow(),
            result,
            &mut results.failures,
        );
    }

    /// Runs a seed with the sinks that its failures and its row in the fault table need.
    #[inline(never)]
    fn run_observed_seed(
        &self,
        seed_index: u64,
        recorder: &mut Recorder,
        results: &mut SweepResults,
    ) -> ScenarioResult {
        let system = &*self.system;
        let index = ScenarioIndex::Seed(seed_index);
        let test_case = self.config.build_test_case(index, system);
        let mut seed_recorder = Recorder::default();
        let outcomes = seed_recorder.share_sink(create_outcome_collector(&test_case.run_config, system));
        let first_verdict = seed_recorder.share_sink(FirstVerdict::default());
        let mut result = test_case.run_and_confirm(system, &mut seed_recorder);
        recorder.totals.merge(&seed_recorder.totals);
        if let Some(sequences) = &self.config.fault_sequences
            && let Some((fault, repeated)) = sequences.get_single_fault(seed_index)
            && !result.is_stopped
        {
            let mut messages = test_case.scenario.messages.clone();
            outcomes.borrow().assign_explicit_faults(&mut messages);
            results.exhaustive.get_or_insert_with(|| sequences.create_summary()).add_results(vec![FaultResult {
                fault,
                repeated,
                state: first_verdict.borrow().0,
                submissions: messages.first().map_or(0, |message| message.faults.len()),
                duplicates: seed_recorder.totals.duplicates,
                violated: result.violations.iter().map(|violation| violation.property).collect(),
            }]);
        }
        self.create_failure_filter().record_failures(
            index,
            &test_case,
            &outcomes.borrow(),
            &mut result,
            &mut results.failures,
        );
        result
    }

    /// Returns the lowest seed index that has been running for longer than `timeout`.
    /// `last_observed` holds each worker's seed index and the time at which it was first observed.
    fn find_hang(&self, last_observed: &mut [(u64, Instant)], timeout: Duration) -> Option<u64> {
        for (observation, current) in last_observed.iter_mut().zip(&self.current_seed_indices) {
            let seed_index = current.0.load(Relaxed);
            if seed_index != observation.0 {
                *observation = (seed_index, Instant::now());
            }
        }
        let hung_workers =
            last_observed.iter().filter(|(seed_index, since)| *seed_index != IDLE && since.elapsed() > timeout);
        hung_workers.map(|(seed_index, _)| *seed_index).min()
    }
}
