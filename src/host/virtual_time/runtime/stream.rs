//! Reading, writing and closing descriptors.

use core::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::sys::*;
use crate::wait::{DescriptorList, NO_DESCRIPTORS, Wait, report_empty_poll};
use crate::{process, socket, terminal, timerfd};

/// `struct iovec`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Buffer {
    pub address: u64,
    pub length: u64,
}

pub fn read_buffer_list(address: u64, count: u64) -> impl Iterator<Item = Buffer> {
    (0..count).map(move |index| load(address + index * size_of::<Buffer>() as u64))
}

/// The buffers of a `read`, `write`, `readv` or `writev`.
fn get_buffers(call: Call) -> impl Iterator<Item = Buffer> {
    let is_vectored = matches!(call.number, nr::READV | nr::WRITEV);
    let single_buffer = (!is_vectored).then_some(Buffer { address: call.args[1], length: call.args[2] });
    single_buffer.into_iter().chain(read_buffer_list(call.args[1], if is_vectored { call.args[2] } else { 0 }))
}

/// One direction of a terminal, pipe or socket.
#[derive(Clone, Copy)]
pub struct Stream {
    pub fd: u64,
    pub kind: FileKind,
    /// [`POLLIN`] or [`POLLOUT`].
    pub events: u16,
    /// False if a flag of the call forbids waiting.
    pub may_block: bool,
}

impl Stream {
    pub fn is_blocking(self) -> bool {
        self.may_block && !is_nonblocking(self.fd)
    }

    /// Repeats `attempt` while it returns `EAGAIN`, if the descriptor is in blocking mode.
    pub fn run(self, mut attempt: impl FnMut() -> i64) -> i64 {
        let descriptors: DescriptorList<'_> = &|visit| visit(self.fd, self.events);
        let mut result = attempt();
        if result == EAGAIN && self.is_blocking() {
            let deadline = if self.kind == FileKind::Socket { socket::get_deadline(self) } else { NEVER };
            let restart_code = if deadline == NEVER { ERESTARTSYS } else { ERESTARTNOHAND };
            result = Wait { deadline, descriptors, restart_code, timeout_result: EAGAIN }
                .run(|| Some(attempt()).filter(|&result| result != EAGAIN));
        } else if result == EAGAIN {
            report_empty_poll(descriptors);
        } else if result < 0 || result == 0 && self.events == POLLIN {
            // A stream that has ended is always ready, so a loop that ignores the end spins.
            report_empty_poll(NO_DESCRIPTORS);
        }
        let shared = get_shared();
        if result > 0 && (self.events == POLLOUT || shared.reports_reads.load(Relaxed)) {
            shared.add_activity(activity::STREAM);
        }
        result
    }

    /// A blocking write returns only when it has written everything. `result` is that of its first attempt.
    pub fn finish_write(self, result: i64, buffers: impl Iterator<Item = Buffer>) -> i64 {
        let Ok(mut total) = u64::try_from(result) else { return result };
        let mut buffer_start = 0;
        'buffers: for buffer in buffers {
            while total < buffer_start + buffer.length {
                let offset = total - buffer_start;
                let call = Call::new(nr::WRITE, [self.fd, buffer.address + offset, buffer.length - offset]);
                match self.is_blocking().then(|| self.run(|| call.run_nonblocking(self.fd))) {
                    Some(length @ 1..) => total += length as u64,
                    _ => break 'buffers,
                }
            }
            buffer_start += buffer.length;
        }
        let countdown = &get_shared().writes_until_yield;
        if countdown.get() != 0 && countdown.add(u64::MAX) == 0 {
            send_request([request::YIELD]);
        }
        total as i64
    }
}

pub fn handle_read(call: Call) -> i64 {
    let fd = call.args[0];
    let status = FileStatus::from_descriptor(fd);
    status.report_named_fifo(fd);
    let kind = status.get_kind();
    let stream = Stream { fd, kind, events: POLLIN, may_block: true };
    match kind {
        FileKind::Regular | FileKind::NeverBlocks => call.run(),
        FileKind::Random => get_buffers(call).map(|buffer| process::fill_random(buffer.address, buffer.length)).sum(),
        FileKind::Terminal => {
            terminal::read_terminal(stream, call, get_buffers(call).map(|buffer| buffer.length).sum())
        }
        FileKind::Socket | FileKind::OtherStream => {
            timerfd::expire_timers();
            stream.run(|| call.run_nonblocking(fd))
        }
    }
}

pub fn handle_write(call: Call) -> i64 {
    let fd = call.args[0];
    let status = FileStatus::from_descriptor(fd);
    status.report_named_fifo(fd);
    match status.get_kind() {
        FileKind::Regular => {
            get_shared().record_file_change(status.inode);
            call.run_with_activity(activity::FILE_CONTENT)
        }
        FileKind::Random | FileKind::NeverBlocks => call.run(),
        kind => {
            let stream = Stream { fd, kind, events: POLLOUT, may_block: true };
            stream.finish_write(stream.run(|| call.run_nonblocking(fd)), get_buffers(call))
        }
    }
}

/// `sendfile` and `splice`, which may transfer fewer bytes than requested.
pub fn handle_transfer(call: Call) -> i64 {
    const SPLICE_F_NONBLOCK: u64 = 2;
    let (input_fd, output_fd, may_block) = match call.number {
        nr::SENDFILE => (call.args[1], call.args[0], true),
        _ => (call.args[0], call.args[2], call.args[5] & SPLICE_F_NONBLOCK == 0),
    };
    let input = Stream { fd: input_fd, kind: FileKind::OtherStream, events: POLLIN, may_block };
    let output = Stream { fd: output_fd, events: POLLOUT, ..input };
    get_shared().add_activity(activity::FILE_CONTENT);
    match input.run(|| if poll_descriptor(input_fd, POLLIN) == 0 { EAGAIN } else { 0 }) {
        0 => output.run(|| call.run_nonblocking(output_fd)),
        error => error,
    }
}

pub fn handle_close(call: Call) -> i64 {
    const EBADF: i64 = -9;
    let fd = u64::from(call.args[0] as u32);
    if fd == READINESS_FD || fd == MEMORY_FD {
        return EBADF;
    }
    let status = FileStatus::from_descriptor(fd);
    timerfd::remove_timers(fd, fd);
    let result = call.run();
    let shared = get_shared();
    match status.get_kind() {
        FileKind::Regular | FileKind::Random | FileKind::NeverBlocks => {}
        // The rig must see the port close before the program opens it again.
        FileKind::Terminal => {
            shared.add_activity(activity::STREAM);
            send_request([request::YIELD]);
        }
        FileKind::Socket | FileKind::OtherStream => {
            shared.add_activity(activity::STREAM);
            if shared.has_external_streams.load(Relaxed) {
                send_request([request::STREAM_CLOSED, status.inode]);
            }
        }
    }
    result
}

/// Excludes the runtime's own descriptors.
pub fn handle_close_range(call: Call) -> i64 {
    const CLOSE_RANGE_CLOEXEC: u64 = 4;
    let first_fd = u64::from(call.args[0] as u32);
    let last_fd = u64::from(call.args[1] as u32);
    if call.args[2] & CLOSE_RANGE_CLOEXEC == 0 {
        timerfd::remove_timers(first_fd, last_fd);
    }
    let mut result = if first_fd > last_fd { EINVAL } else { 0 };
    for (first, last) in [(first_fd, last_fd.min(READINESS_FD - 1)), (first_fd.max(MEMORY_FD + 1), last_fd)] {
        if first <= last && result == 0 {
            result = call.with_arg(0, first).with_arg(1, last).run_with_activity(activity::STREAM);
        }
    }
    result
}
