"""Checks that each kind of wait takes the expected time. It takes minutes on the wall clock."""

import asyncio
import contextlib
import ctypes
import fcntl
import multiprocessing
import os
import select
import signal
import socket
import struct
import subprocess
import tempfile
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator

LIBC = ctypes.CDLL(None, use_errno=True)
TIMEOUT = 7
TOLERANCE = 0.05


class AlarmError(Exception):
    pass


def raise_alarm_error(_signal: int, _frame: object) -> None:
    raise AlarmError


@contextlib.contextmanager
def expect_duration(name: str, expected: float = TIMEOUT) -> Iterator[None]:
    start = time.monotonic()
    with contextlib.suppress(AlarmError):
        yield
    elapsed = time.monotonic() - start
    assert abs(elapsed - expected) < TOLERANCE, f"{name} took {elapsed} s, expected {expected} s"


def run_after_timeout(action: Callable[[], object]) -> None:
    threading.Timer(TIMEOUT, action).start()


def pack_timer_setting(interval: int, first_expiry: int) -> bytes:
    return struct.pack("4q", interval, 0, first_expiry, 0)


def check_timeouts() -> None:
    read_fd, _ = os.pipe()
    with expect_duration("select"):
        select.select([read_fd], [], [], TIMEOUT)
    with expect_duration("poll"):
        select.poll().poll(TIMEOUT * 1000)
    with expect_duration("epoll"):
        asyncio.run(asyncio.sleep(TIMEOUT))
    with expect_duration("futex"):
        threading.Event().wait(TIMEOUT)
    with expect_duration("sigtimedwait"):
        assert signal.sigtimedwait([signal.SIGUSR1], TIMEOUT) is None
    with expect_duration("busy loop"):
        deadline = time.time() + TIMEOUT
        while time.time() < deadline:
            pass
    with expect_duration("timerfd", 3 * TIMEOUT):
        timer_fd = LIBC.timerfd_create(time.CLOCK_MONOTONIC, 0)
        LIBC.timerfd_settime(timer_fd, 0, pack_timer_setting(TIMEOUT, TIMEOUT), None)
        time.sleep(2.5 * TIMEOUT)
        assert [struct.unpack("Q", os.read(timer_fd, 8))[0] for _ in range(2)] == [2, 1]
        os.close(timer_fd)


def check_signals() -> None:
    signal.signal(signal.SIGALRM, raise_alarm_error)
    read_fd, _ = os.pipe()
    blocking_calls: dict[str, Callable[[], object]] = {
        "read": lambda: os.read(read_fd, 1),
        "pause": signal.pause,
        "futex": threading.Event().wait,
        "sleep": lambda: time.sleep(10 * TIMEOUT),
    }
    for name, call in blocking_calls.items():
        with expect_duration(f"alarm in {name}"):
            signal.alarm(TIMEOUT)
            call()
        with expect_duration(f"kill from a thread in {name}"):
            run_after_timeout(lambda: os.kill(os.getpid(), signal.SIGALRM))
            call()
    with expect_duration("setitimer"):
        signal.setitimer(signal.ITIMER_REAL, TIMEOUT)
        time.sleep(2)
        assert round(signal.getitimer(signal.ITIMER_REAL)[0]) == TIMEOUT - 2
        signal.pause()
    with expect_duration("POSIX timer"):
        timer_id = ctypes.c_void_p()
        LIBC.timer_create(time.CLOCK_REALTIME, None, ctypes.byref(timer_id))
        LIBC.timer_settime(timer_id, 0, pack_timer_setting(0, TIMEOUT), None)
        signal.pause()
    with expect_duration("POSIX timer with SIGEV_THREAD"):
        has_expired = threading.Event()
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: has_expired.set())
        event = struct.pack("qiiQ40x", 0, 0, 2, ctypes.cast(callback, ctypes.c_void_p).value)
        LIBC.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer_id))
        LIBC.timer_settime(timer_id, 0, pack_timer_setting(0, TIMEOUT), None)
        has_expired.wait()


def check_streams() -> None:
    data = bytes(range(256)) * 40_000
    read_fd, write_fd = os.pipe()
    with expect_duration("full pipe"), open(read_fd, "rb") as reader:
        run_after_timeout(lambda: reader.read(len(data)))
        assert os.write(write_fd, data) == len(data)
        time.sleep(0.001)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as client:
        with expect_duration("accept"):
            run_after_timeout(lambda: client.connect(listener.getsockname()))
            server, _ = listener.accept()
        with expect_duration("MSG_WAITALL"):
            client.send(b"a")
            run_after_timeout(lambda: client.send(b"b"))
            assert server.recv(2, socket.MSG_WAITALL) == b"ab"
        with expect_duration("SO_RCVTIMEO"), contextlib.suppress(BlockingIOError):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("2q", TIMEOUT, 0))
            server.recv(1)
        with expect_duration("full socket"):
            run_after_timeout(lambda: client.recv(len(data), socket.MSG_WAITALL))
            server.sendall(data)
            time.sleep(0.001)

    master_fd, slave_fd = os.openpty()
    tty.setraw(slave_fd)
    settings = termios.tcgetattr(slave_fd)
    for minimum, expected in [(0, b""), (5, b"ab")]:
        settings[6][termios.VMIN] = minimum
        settings[6][termios.VTIME] = 10 * TIMEOUT
        termios.tcsetattr(slave_fd, termios.TCSANOW, settings)
        os.write(master_fd, expected)
        with expect_duration(f"VTIME with VMIN={minimum}"):
            assert os.read(slave_fd, 10) == expected


def check_processes() -> None:
    with expect_duration("wait"):
        subprocess.run(["sleep", str(TIMEOUT)], check=True)
    with expect_duration("SIGKILL"), contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(["sleep", "1000"], timeout=TIMEOUT, check=True)
    with expect_duration("shared semaphore"):
        context = multiprocessing.get_context("fork")
        semaphore = context.Semaphore(0)

        def release_after_timeout() -> None:
            time.sleep(TIMEOUT)
            semaphore.release()

        context.Process(target=release_after_timeout).start()
        semaphore.acquire()
    for lock in (fcntl.flock, fcntl.lockf):
        with expect_duration(lock.__name__), tempfile.NamedTemporaryFile() as file, open(file.name, "w") as other_file:
            if os.fork() == 0:
                lock(file, fcntl.LOCK_EX)
                time.sleep(TIMEOUT)
                lock(file, fcntl.LOCK_UN)
                os._exit(0)
            time.sleep(1)
            lock(other_file, fcntl.LOCK_EX)


check_timeouts()
check_signals()
check_streams()
check_processes()
