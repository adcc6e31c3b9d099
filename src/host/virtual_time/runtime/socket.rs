//! Sockets. Their addresses are reported to the supervisor, which detects peers outside the process tree.

use crate::abi::*;
use crate::stream::{Buffer, Stream, read_buffer_list};
use crate::sys::*;
use crate::wait::sleep_until;

const AF_UNIX: u16 = 1;
const SOCK_DGRAM: i32 = 2;
const SOL_SOCKET: u64 = 1;
const SO_TYPE: u64 = 3;
const SO_ERROR: u64 = 4;
const SO_RCVTIMEO: u64 = 20;
const SO_SNDTIMEO: u64 = 21;
const MSG_PEEK: u64 = 2;
const MSG_DONTWAIT: u64 = 0x40;
const MSG_WAITALL: u64 = 0x100;

/// The start of `struct msghdr`
#[derive(Clone, Copy)]
#[repr(C)]
struct MessageHeader {
    peer_address: u64,
    peer_length: u32,
    buffers_address: u64,
    buffer_count: u64,
}

fn get_option<T: Default>(fd: u64, name: u64) -> T {
    let mut value = T::default();
    let mut length = size_of::<T>() as u32;
    syscall(nr::GETSOCKOPT, [fd, SOL_SOCKET, name, get_mut_address(&mut value), get_mut_address(&mut length)]);
    value
}

/// The deadline that `SO_RCVTIMEO` or `SO_SNDTIMEO` sets.
pub fn get_deadline(stream: Stream) -> u64 {
    let name = if stream.events == POLLIN { SO_RCVTIMEO } else { SO_SNDTIMEO };
    match get_option::<TimeValue>(stream.fd, name).to_nanoseconds(MICROSECOND) {
        Some(timeout @ 1..) => get_shared().get_deadline(timeout),
        _ => NEVER,
    }
}

fn get_stream(fd: u64, events: u16, flags: u64) -> Stream {
    Stream { fd, kind: FileKind::Socket, events, may_block: flags & MSG_DONTWAIT == 0 }
}

/// Nagle's algorithm would wait for a delayed acknowledgement, whose timer is real.
fn disable_nagle(fd: u64) {
    const IPPROTO_TCP: u64 = 6;
    const TCP_NODELAY: u64 = 1;
    syscall(nr::SETSOCKOPT, [fd, IPPROTO_TCP, TCP_NODELAY, get_address(&1i32), 4]);
}

/// Sends `request_code` with the address that the system call `query` gives for `fd`. Returns whether it gave one.
fn report_address(request_code: u64, query: u64, fd: u64) -> bool {
    let mut address = [0u8; 128];
    let mut length = address.len() as u32;
    let has_address = syscall(query, [fd, get_mut_address(&mut address), get_mut_address(&mut length)]) == 0;
    if has_address {
        send_request([request_code, get_address(&address), length.into(), FileStatus::from_descriptor(fd).inode]);
    }
    has_address
}

fn report_peer(fd: u64, address: u64, length: u64) {
    // A local datagram socket, such as that of syslog, gets no replies.
    if address == 0 || load::<u16>(address) == AF_UNIX && get_option::<i32>(fd, SO_TYPE) == SOCK_DGRAM {
        return;
    }
    if !report_address(request::SOCKET_CONNECTED, nr::GETPEERNAME, fd) {
        send_request([request::SOCKET_CONNECTED, address, length, FileStatus::from_descriptor(fd).inode]);
    }
}

pub fn handle_bind(call: Call) -> i64 {
    let result = call.run_with_activity(activity::STREAM | activity::DIRECTORY);
    if result == 0 {
        report_address(request::SOCKET_BOUND, nr::GETSOCKNAME, call.args[0]);
    }
    result
}

pub fn handle_connect(call: Call) -> i64 {
    let [fd, address, length, ..] = call.args;
    let stream = get_stream(fd, POLLOUT, 0);
    disable_nagle(fd);
    let mut result = call.run_nonblocking(fd);
    // The backlog of a Unix socket is full.
    while result == EAGAIN && stream.is_blocking() {
        result = match sleep_until(get_shared().get_deadline(MILLISECOND), ERESTARTSYS) {
            0 => call.run_nonblocking(fd),
            error => error,
        };
    }
    if result == 0 || result == EINPROGRESS {
        get_shared().add_activity(activity::STREAM);
        report_peer(fd, address, length);
    }
    if result != EINPROGRESS || !stream.is_blocking() {
        return result;
    }
    match stream.run(|| if poll_descriptor(fd, POLLOUT) == 0 { EAGAIN } else { 0 }) {
        0 => match get_option::<i32>(fd, SO_ERROR) {
            // The second call marks the socket as connected.
            0 => call.run(),
            error => -i64::from(error),
        },
        EAGAIN => EINPROGRESS,
        error => error,
    }
}

pub fn handle_accept(call: Call) -> i64 {
    let fd = call.args[0];
    let result = get_stream(fd, POLLIN, 0).run(|| call.run_nonblocking(fd));
    if result >= 0 {
        disable_nagle(result as u64);
    }
    result
}

pub fn handle_receive(call: Call) -> i64 {
    let flags_index = if call.number == nr::RECVMSG { 2 } else { 3 };
    let flags = call.args[flags_index];
    let stream = get_stream(call.args[0], POLLIN, flags);
    let call = call.with_arg(flags_index, flags | MSG_DONTWAIT);
    let result = stream.run(|| call.run());
    let waits_for_all = call.number == nr::RECVFROM && flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL;
    if !waits_for_all || result <= 0 || !stream.is_blocking() || get_option::<i32>(stream.fd, SO_TYPE) == SOCK_DGRAM {
        return result;
    }
    let mut total = result as u64;
    while total < call.args[2] {
        let remainder = call.with_arg(1, call.args[1] + total).with_arg(2, call.args[2] - total);
        match stream.run(|| remainder.run()) {
            length @ 1.. => total += length as u64,
            _ => break,
        }
    }
    total as i64
}

pub fn handle_send(call: Call) -> i64 {
    let flags_index = if call.number == nr::SENDMSG { 2 } else { 3 };
    let flags = call.args[flags_index];
    let stream = get_stream(call.args[0], POLLOUT, flags);
    let result = stream.run(|| call.with_arg(flags_index, flags | MSG_DONTWAIT).run());
    if result <= 0 {
        return result;
    }
    if call.number == nr::SENDTO {
        report_peer(stream.fd, call.args[4], call.args[5]);
        return stream.finish_write(result, [Buffer { address: call.args[1], length: call.args[2] }].into_iter());
    }
    let header: MessageHeader = load(call.args[1]);
    report_peer(stream.fd, header.peer_address, header.peer_length.into());
    match call.number {
        nr::SENDMSG => stream.finish_write(result, read_buffer_list(header.buffers_address, header.buffer_count)),
        _ => result,
    }
}
