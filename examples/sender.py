#!/usr/bin/env python3
"""A small, careful SMS sender that speaks gsmrig's JSON protocol.

    gsmrig run --profile hostile -- python3 examples/sender.py

It sends every text as UCS-2, which needs no tables, and resumes a long one at its first unconfirmed part.
"""

import json
import os
import re
import select
import sys
import termios
import time
import tty

# In seconds.
COMMAND_TIMEOUT = 10
SEND_TIMEOUT = 240
RETRY_DELAY = 2
MAX_ATTEMPTS = 3
FINAL_RESULT = rb"(OK|ERROR|ERROR:[^\r]*)\r\n"
# After any other error it is unknown whether the network has the part.
DEFINITE_REJECTION = rb"\+CMS ERROR: (1|8|10|21|28|30|41|42|50|30[2-5]|31\d|33[01])\r"


class Modem:
    def __init__(self, path: str) -> None:
        self.fd = os.open(path, os.O_RDWR | os.O_NOCTTY)
        tty.setraw(self.fd)

    def send_command(self, request: str, terminator: bytes = FINAL_RESULT, timeout: float = COMMAND_TIMEOUT) -> bytes:
        """Writes `request`, and returns what is read until `terminator` matches or `timeout` passes."""
        termios.tcflush(self.fd, termios.TCIFLUSH)
        os.write(self.fd, request.encode())
        reply, deadline = b"", time.monotonic() + timeout
        while (
            not re.search(terminator, reply)
            and select.select([self.fd], [], [], max(deadline - time.monotonic(), 0))[0]
        ):
            if not (chunk := os.read(self.fd, 4096)):
                raise OSError("the modem is disconnected")
            reply += chunk
        return reply

    def initialize(self) -> bool:
        """ESC leaves an open prompt. The reply to the last command tells this exchange from any earlier one."""
        return any(
            b"+CMGF: 0" in self.send_command("\x1bATE0+CMEE=1;+CMGF=0;+CMGF?\r", rb"(?s)CMGF: 0.*OK") for _ in range(4)
        )


def submit_part(pdu: bytes) -> str:
    """Makes one attempt at a part. The modem may have restarted since the last, so it is initialized again."""
    state, modem = "failed", None
    try:
        modem = Modem(os.environ["GSMRIG_PORT"])
        if not modem.initialize() or b">" not in modem.send_command(f"AT+CMGS={len(pdu)}\r", rb">|ERROR"):
            return state
        state = "unknown"
        reply = modem.send_command(f"00{pdu.hex().upper()}\x1a", timeout=SEND_TIMEOUT)
        if re.search(rb"\+CMGS: *\d", reply):
            return "sent"
        return "failed" if re.search(DEFINITE_REJECTION, reply) else state
    except (OSError, termios.error):
        time.sleep(COMMAND_TIMEOUT)
        return state
    finally:
        if modem:
            os.close(modem.fd)


def encode_message(to: str, text: str, reference: int) -> list[bytes]:
    """Returns the SMS-SUBMIT PDUs that carry `text`."""
    digits = to.lstrip("+")
    swapped = re.sub("(.)(.)", r"\2\1", digits + "F" * (len(digits) % 2))
    address = bytes([len(digits), 0x91 if to.startswith("+") else 0x81]) + bytes.fromhex(swapped)
    capacity = 140 if len(text.encode("utf-16-be")) <= 140 else 134
    parts = [b""]
    for units in (character.encode("utf-16-be") for character in text):
        if len(parts[-1]) + len(units) > capacity:
            parts.append(b"")
        parts[-1] += units
    if len(parts) > 1:
        parts = [bytes([5, 0, 3, reference % 256, len(parts), n]) + part for n, part in enumerate(parts, 1)]
    first_octet = 0x41 if len(parts) > 1 else 0x01
    return [bytes([first_octet, 0]) + address + bytes([0, 8, len(part)]) + part for part in parts]


def send_message(pdus: list[bytes]) -> str:
    failure_count, is_unconfirmed = 0, False
    while pdus and failure_count < MAX_ATTEMPTS:
        state = submit_part(pdus[0])
        if state == "sent":
            pdus, is_unconfirmed = pdus[1:], False
        else:
            failure_count, is_unconfirmed = failure_count + 1, is_unconfirmed or state == "unknown"
            time.sleep(RETRY_DELAY)
    if not pdus:
        return "sent"
    return "unknown" if is_unconfirmed and len(pdus) == 1 else "failed"


def main() -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        state = send_message(encode_message(message["to"], message["text"], message["id"]))
        print(json.dumps({"id": message["id"], "state": state}), flush=True)


if __name__ == "__main__":
    main()
