//! `poll`, `select` and `epoll_wait`.

use crate::abi::*;
use crate::sys::*;
use crate::wait::{DescriptorList, Wait, get_remaining_time, read_deadline};

/// `select` checks only descriptors below this number.
const SELECT_CAPACITY: usize = 4096;
const WORD_BITS: usize = 64;

fn get_millisecond_deadline(timeout: u64) -> u64 {
    u64::try_from(timeout as i32).map_or(NEVER, |milliseconds| get_shared().get_deadline(milliseconds * MILLISECOND))
}

/// Repeats `attempt` until it returns something other than zero.
fn wait_for_events(deadline: u64, descriptors: DescriptorList<'_>, mut attempt: impl FnMut() -> i64) -> i64 {
    Wait { deadline, descriptors, restart_code: ERESTARTNOHAND, timeout_result: 0 }
        .run(|| Some(attempt()).filter(|&result| result != 0))
}

pub fn handle_poll(call: Call) -> i64 {
    let [entries_address, entry_count, timeout, ..] = call.args;
    let descriptors: DescriptorList<'_> = &|visit| {
        let entries = (0..u64::from(entry_count as u32)).map(|index| load::<PollEntry>(entries_address + 8 * index));
        entries.filter(|entry| entry.fd >= 0).for_each(|entry| visit(entry.fd as u64, entry.events));
    };
    if call.number == nr::POLL {
        return wait_for_events(get_millisecond_deadline(timeout), descriptors, || call.with_arg(2, 0).run());
    }
    let Some(deadline) = read_deadline(timeout, 1) else { return EINVAL };
    let result = wait_for_events(deadline, descriptors, || call.with_arg(2, get_address(&ZERO_TIMEOUT)).run());
    store_optional(timeout, get_remaining_time(deadline, 1));
    result
}

pub fn handle_select(call: Call) -> i64 {
    let Ok(descriptor_count) = usize::try_from(call.args[0] as i32) else { return EINVAL };
    let descriptor_count = descriptor_count.min(SELECT_CAPACITY);
    let unit = if call.number == nr::SELECT { MICROSECOND } else { 1 };
    let Some(deadline) = read_deadline(call.args[4], unit) else { return EINVAL };

    // Each attempt overwrites the three sets.
    let mut saved_sets = [[0u64; 3]; SELECT_CAPACITY / WORD_BITS];
    let saved_sets = &mut saved_sets[..descriptor_count.div_ceil(WORD_BITS)];
    let get_word_address = |set_index: usize, word_index: usize| {
        Some(call.args[1 + set_index]).filter(|&address| address != 0).map(|address| address + 8 * word_index as u64)
    };
    for (word_index, words) in saved_sets.iter_mut().enumerate() {
        *words = core::array::from_fn(|set_index| get_word_address(set_index, word_index).map_or(0, load));
    }
    let descriptors: DescriptorList<'_> = &|visit| {
        for fd in 0..descriptor_count {
            let is_in_set = saved_sets[fd / WORD_BITS].map(|word| u16::from(word >> (fd % WORD_BITS) & 1 != 0));
            let events = is_in_set[0] * POLLIN | is_in_set[1] * POLLOUT | is_in_set[2] * POLLPRI;
            if events != 0 {
                visit(fd as u64, events);
            }
        }
    };
    let result = wait_for_events(deadline, descriptors, || {
        for (word_index, words) in saved_sets.iter().enumerate() {
            for (set_index, &word) in words.iter().enumerate() {
                store_optional(get_word_address(set_index, word_index).unwrap_or(0), word);
            }
        }
        call.with_arg(0, descriptor_count as u64).with_arg(4, get_address(&ZERO_TIMEOUT)).run()
    });
    store_optional(call.args[4], get_remaining_time(deadline, unit));
    result
}

pub fn handle_epoll_wait(call: Call) -> i64 {
    let [epoll_fd, events_address, capacity, timeout, signal_mask, mask_size] = call.args;
    let deadline = if call.number == nr::EPOLL_PWAIT2 {
        read_deadline(timeout, 1)
    } else {
        Some(get_millisecond_deadline(timeout))
    };
    let Some(deadline) = deadline else { return EINVAL };
    let has_signal_mask = call.number != nr::EPOLL_WAIT && signal_mask != 0;
    wait_for_events(deadline, &|visit| visit(epoll_fd, POLLIN), || {
        match syscall(nr::EPOLL_WAIT, [epoll_fd, events_address, capacity, 0]) {
            // With a zero timeout, `epoll_pwait` would not deliver the signals that the mask unblocks.
            0 if has_signal_mask => syscall(nr::PPOLL, [0, 0, get_address(&ZERO_TIMEOUT), signal_mask, mask_size]),
            result => result,
        }
    })
}
