//! Pins the tracer and its tracees to one CPU. They never run at the same time, and a switch between two tasks is
//! several times cheaper on one CPU. Programs also see the same CPU count on every machine.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::base::sync::lock_mutex;

/// How many scenarios of this process are pinned to each CPU.
static SCENARIO_COUNTS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// Restores the thread's affinity when it is dropped.
pub struct CpuPin {
    cpu: usize,
    original_set: CpuSet,
}

impl CpuPin {
    /// Selects the allowed CPU with the fewest scenarios, preferring the current one. `None` if a system call fails.
    pub fn pin_current_thread() -> Option<CpuPin> {
        let original_set = sched_getaffinity(None).ok()?;
        let current_cpu = sched_getcpu();
        let mut counts = lock_mutex(&SCENARIO_COUNTS);
        let cpu = (0..CpuSet::MAX_CPU)
            .filter(|&cpu| original_set.is_set(cpu))
            .min_by_key(|cpu| (counts.get(cpu).copied().unwrap_or(0), *cpu != current_cpu))?;
        *counts.entry(cpu).or_default() += 1;
        drop(counts);
        let pin = CpuPin { cpu, original_set };
        let mut pinned_set = CpuSet::new();
        pinned_set.set(cpu);
        sched_setaffinity(None, &pinned_set).ok().map(|()| pin)
    }
}

impl Drop for CpuPin {
    fn drop(&mut self) {
        _ = sched_setaffinity(None, &self.original_set);
        lock_mutex(&SCENARIO_COUNTS).entry(self.cpu).and_modify(|count| *count -= 1);
    }
}
