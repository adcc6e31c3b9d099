//! Terminals, whose `VMIN` and `VTIME` settings are timers in the kernel.

use crate::abi::*;
use crate::stream::Stream;
use crate::sys::*;
use crate::wait::{DescriptorList, Wait, report_empty_poll};

const TCGETS: u64 = 0x5401;
const ICANON: u32 = 2;
const VTIME: usize = 5;
const VMIN: usize = 6;

/// The kernel's `struct termios`
#[derive(Default)]
#[repr(C)]
struct TerminalSettings {
    other_flags: [u32; 3],
    local_flags: u32,
    line_discipline: u8,
    control_characters: [u8; 19],
}

fn count_readable_bytes(fd: u64) -> u64 {
    let mut count = 0u32;
    syscall(nr::IOCTL, [fd, FIONREAD, get_mut_address(&mut count)]);
    count.into()
}

/// Runs the read `call`, which has `capacity` bytes of buffers.
pub fn read_terminal(stream: Stream, call: Call, capacity: u64) -> i64 {
    let fd = stream.fd;
    let descriptors: DescriptorList<'_> = &|visit| visit(fd, POLLIN);
    let mut settings = TerminalSettings::default();
    let has_timers = stream.is_blocking()
        && syscall(nr::IOCTL, [fd, TCGETS, get_mut_address(&mut settings)]) == 0
        && settings.local_flags & ICANON == 0;
    let minimum = u64::from(settings.control_characters[VMIN]);
    let timeout = u64::from(settings.control_characters[VTIME]) * 100 * MILLISECOND;
    if has_timers && (minimum > 1 || minimum == 0 && timeout > 0) {
        let expected_count = minimum.max(1).min(capacity);
        let mut count = count_readable_bytes(fd);
        while count < expected_count {
            // With a minimum, the timer runs between bytes.
            let has_timer = timeout > 0 && (minimum == 0 || count > 0);
            let deadline = if has_timer { get_shared().get_deadline(timeout) } else { NEVER };
            let wait = Wait { deadline, descriptors, restart_code: ERESTARTSYS, timeout_result: 0 };
            let has_failed = || poll_descriptor(fd, POLLIN) & !POLLIN != 0;
            match wait.run(|| if has_failed() { Some(0) } else { (count_readable_bytes(fd) > count).then_some(1) }) {
                EINTR if count == 0 => return EINTR,
                1 => count = count_readable_bytes(fd),
                _ => break,
            }
        }
        return stream.run(|| Some(call.run_nonblocking(fd)).filter(|&result| result != EAGAIN).unwrap_or(0));
    }
    stream.run(|| call.run_nonblocking(fd))
}

/// The rig reads what was written to the port before a flush could discard it. Otherwise it races a kernel thread.
pub fn handle_ioctl(call: Call) -> i64 {
    if !TRAPPED_IOCTLS.contains(&u64::from(call.args[1] as u32)) {
        return call.run_filtered();
    }
    if get_shared().activity.get() & activity::STREAM != 0 {
        send_request([request::YIELD]);
    }
    let result = call.run();
    if call.args[1] as u32 == FIONREAD as u32 && result == 0 && load::<u32>(call.args[2]) == 0 {
        report_empty_poll(&|visit| visit(call.args[0], POLLIN));
    }
    result
}
