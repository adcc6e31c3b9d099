"""A sender for the JSON protocol, for texts of one part. A thread reads the modem, and three workers compete for it."""

import contextlib
import json
import os
import queue
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


class Modem:
    def __init__(self) -> None:
        self.fd = -1
        self.lock = threading.Lock()
        self.chunks: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self.read_forever, daemon=True).start()

    def read_forever(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                self.fd = os.open(os.environ["GSMRIG_PORT"], os.O_RDWR | os.O_NOCTTY)
                while chunk := os.read(self.fd, 4096):
                    self.chunks.put(chunk)
            time.sleep(1)

    def send_command(self, request: str, expected: bytes, timeout: float) -> bytes:
        """Writes `request`, and returns what is read until `expected`, an error or the timeout."""
        response = b""
        deadline = time.monotonic() + timeout
        with contextlib.suppress(OSError, queue.Empty):
            while not self.chunks.empty():
                self.chunks.get()
            os.write(self.fd, request.encode())
            while expected not in response and b"ERROR" not in response:
                response += self.chunks.get(timeout=max(deadline - time.monotonic(), 0))
        return response


def encode_message(to: str, text: str) -> str:
    digits = to.lstrip("+")
    address = re.sub("(.)(.)", r"\2\1", digits + "F" * (len(digits) % 2))
    data = text.encode("utf-16-be")
    return f"000100{len(digits):02X}91{address}0008{len(data):02X}{data.hex().upper()}"


def send_message(modem: Modem, pdu: str) -> str:
    for _ in range(30):
        with modem.lock:
            modem.send_command("\x1bATE0+CMEE=1;+CMGF=0\r", b"OK\r\n", 10)
            if b">" in modem.send_command(f"AT+CMGS={len(pdu) // 2 - 1}\r", b">", 10):
                return "sent" if b"+CMGS:" in modem.send_command(pdu + "\x1a", b"OK\r\n", 240) else "unknown"
        time.sleep(2 + random.random())
    return "failed"


def handle_line(modem: Modem, line: bytes) -> None:
    message = json.loads(line)
    state = send_message(modem, encode_message(message["to"], message["text"]))
    os.write(1, json.dumps({"id": message["id"], "state": state}).encode() + b"\n")


def main() -> None:
    modem = Modem()
    with ThreadPoolExecutor(3) as workers:
        for line in sys.stdin.buffer:
            workers.submit(handle_line, modem, line)


if __name__ == "__main__":
    main()
