//! Reading the clock, and sleeping.

use crate::abi::*;
use crate::sys::{Call, EINTR, EINVAL, get_shared, load, store, store_optional};
use crate::wait::{charge_call, get_remaining_time, read_deadline, sleep_until};

const CLOCK_REALTIME: i32 = 0;
const CLOCK_MONOTONIC: i32 = 1;
const CLOCK_PROCESS_CPUTIME_ID: i32 = 2;

fn read_clock(clock_id: i32) -> u64 {
    let shared = get_shared();
    shared.last_call.set(nr::CLOCK_GETTIME);
    charge_call(CallCost::ClockRead);
    get_clock_epoch(clock_id).map_or(shared.busy_time.get(), |epoch| epoch.saturating_add(shared.now.get()))
}

pub extern "C" fn clock_gettime(clock_id: i32, result_address: u64) -> i64 {
    store(result_address, TimeValue::from_nanoseconds(read_clock(clock_id), 1));
    0
}

pub extern "C" fn gettimeofday(result_address: u64, zone_address: u64) -> i64 {
    store_optional(result_address, TimeValue::from_nanoseconds(read_clock(CLOCK_REALTIME), MICROSECOND));
    store_optional(zone_address, 0u64);
    0
}

pub extern "C" fn time(result_address: u64) -> i64 {
    let seconds = read_clock(CLOCK_REALTIME) / SECOND;
    store_optional(result_address, seconds);
    seconds as i64
}

pub fn handle_times(call: Call) -> i64 {
    const TICK: u64 = 10 * MILLISECOND;
    store_optional(call.args[0], [read_clock(CLOCK_PROCESS_CPUTIME_ID) / TICK, 0, 0, 0]);
    (read_clock(CLOCK_MONOTONIC) / TICK) as i64
}

/// The first field of the result is the uptime.
pub fn handle_sysinfo(call: Call) -> i64 {
    let result = call.run();
    if result == 0 {
        store(call.args[0], read_clock(CLOCK_MONOTONIC) / SECOND);
    }
    result
}

pub fn handle_sleep(call: Call) -> i64 {
    const TIMER_ABSTIME: u64 = 1;
    let [clock_id, flags, time_address, remainder_address, ..] = match call.number {
        nr::NANOSLEEP => [CLOCK_MONOTONIC as u64, 0, call.args[0], call.args[1], 0, 0],
        _ => call.args,
    };
    let is_absolute = flags & TIMER_ABSTIME != 0;
    let deadline = match get_clock_epoch(clock_id as i32) {
        Some(_) if time_address == 0 => return call.run(),
        Some(epoch) if is_absolute => {
            load::<TimeValue>(time_address).to_nanoseconds(1).map(|time| time.saturating_sub(epoch))
        }
        Some(_) => read_deadline(time_address, 1),
        None => None,
    };
    let Some(deadline) = deadline else { return EINVAL };
    let result = sleep_until(deadline, ERESTARTNOHAND);
    if result == EINTR && !is_absolute {
        store_optional(remainder_address, get_remaining_time(deadline, 1));
    }
    result
}
