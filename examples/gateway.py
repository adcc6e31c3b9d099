#!/usr/bin/env python3
"""An alarm gateway with a persistent outbox, which answers `STATUS?` and reports deliveries.

    gsmrig sweep --target examples/gateway.toml --profile power-loss

Every change of state is committed before it is acted on or announced, so the process may be killed at any time.
Inbound messages and status reports are read from the modem's store, where they survive a restart of either side.
"""

import json
import os
import re
import select
import sqlite3
import sys
import termios
import time

from sender import DEFINITE_REJECTION, SEND_TIMEOUT, Modem, encode_message

MAX_ATTEMPTS = 8
# In seconds.
MAX_BACKOFF = 30
POLL_INTERVAL = 10
# The message reference wraps after 256 submissions, so an older submission may not be the one that a report means.
REPORT_TIMEOUT = 300
REPORT_REQUEST_FLAG = 0x20
GSM7_CHARACTERS = (
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞ\x1bÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
GSM7_EXTENSIONS = dict(zip("\nΛ()/<=>¡e", "\f^{}\\[~]|€"))
SCHEMA = """
-- A reply has no client_id. is_uncertain: the network may have the part at part_index.
CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY, client_id UNIQUE, recipient, text, state DEFAULT 'queued',
    part_index DEFAULT 0, attempt_count DEFAULT 0, is_uncertain DEFAULT 0, due_time DEFAULT 0, delivery);
CREATE TABLE IF NOT EXISTS sent_parts (id INTEGER PRIMARY KEY, message_id, reference, sent_time, is_delivered);
CREATE TABLE IF NOT EXISTS handled_pdus (pdu PRIMARY KEY);
CREATE TABLE IF NOT EXISTS inbound_parts (originator, reference, sequence, text);
"""


def announce(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def decode_address(tpdu: bytes, offset: int) -> tuple[str, int]:
    """Returns the number at `offset`, and the offset after it."""
    end = offset + 2 + (tpdu[offset] + 1) // 2
    digits = re.sub("(.)(.)", r"\2\1", tpdu[offset + 2 : end].hex())[: tpdu[offset]]
    return ("+" if tpdu[offset + 1] == 0x91 else "") + digits, end


def decode_text(user_data: bytes, length: int, header_length: int, is_ucs2: bool) -> str:
    if is_ucs2:
        return user_data[header_length:length].decode("utf-16-be", "replace")
    bits = int.from_bytes(user_data, "little")
    septets = (bits >> 7 * index & 0x7F for index in range((header_length * 8 + 6) // 7, length))
    text = "".join(GSM7_CHARACTERS[septet] for septet in septets)
    return re.sub("(?s)\x1b(.)", lambda escape: GSM7_EXTENSIONS.get(escape[1], escape[1]), text)


class Gateway:
    def __init__(self, database_path: str) -> None:
        self.database = sqlite3.connect(database_path)
        self.database.row_factory = sqlite3.Row
        self.database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} COMMIT;")
        self.pending_input = b""
        self.is_input_open = True
        self.next_poll_time = 0.0
        # The previous process may have been killed between a commit and its announcement.
        for message in self.database.execute("SELECT * FROM outbox WHERE client_id IS NOT NULL").fetchall():
            announce(id=message["client_id"], state=message["state"])

    def read_requests(self, timeout: float) -> None:
        while select.select([0] if self.is_input_open else [], [], [], timeout)[0]:
            timeout = 0
            chunk = os.read(0, 65536)
            self.is_input_open = bool(chunk)
            *lines, self.pending_input = (self.pending_input + chunk).split(b"\n")
            requests = [json.loads(line) for line in lines]
            with self.database:
                insert = "INSERT OR IGNORE INTO outbox (client_id, recipient, text) VALUES (:id, :to, :text)"
                self.database.executemany(insert, requests)
            for request in requests:
                announce(id=request["id"], state="queued")

    def update_message(self, message: sqlite3.Row, **values: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        with self.database:
            self.database.execute(f"UPDATE outbox SET {assignments} WHERE id = ?", (*values.values(), message["id"]))
        if message["client_id"] is not None and (state := values.get("state") or values.get("delivery")):
            announce(id=message["client_id"], state=state)

    def send_next_part(self, modem: Modem, message: sqlite3.Row) -> None:
        pdus = encode_message(message["recipient"], message["text"], message["id"])
        pdu = pdus[message["part_index"]]
        is_last_part = message["part_index"] + 1 == len(pdus)
        if message["attempt_count"] >= MAX_ATTEMPTS:
            self.update_message(message, state="unknown" if message["is_uncertain"] and is_last_part else "failed")
            return
        if b">" not in modem.send_command(f"AT+CMGS={len(pdu)}\r", rb">|ERROR"):
            raise OSError("the modem gave no prompt")
        # Until the result is known, the stored state is that of an attempt with an unknown result.
        self.update_message(message, attempt_count=message["attempt_count"] + 1, is_uncertain=True)
        body = f"00{pdu[0] | REPORT_REQUEST_FLAG:02X}{pdu[1:].hex().upper()}\x1a"
        response = modem.send_command(body, timeout=SEND_TIMEOUT)
        if result := re.search(rb"\+CMGS: *(\d+)", response):
            insert = "INSERT INTO sent_parts (message_id, reference, sent_time) VALUES (?, ?, ?)"
            self.database.execute(insert, (message["id"], int(result[1]) % 256, time.time()))
            if is_last_part:
                self.update_message(message, part_index=len(pdus), state="sent")
            else:
                self.update_message(message, part_index=message["part_index"] + 1, attempt_count=0, is_uncertain=False)
        else:
            is_uncertain = message["is_uncertain"] or not re.search(DEFINITE_REJECTION, response)
            backoff = min(2 ** message["attempt_count"], MAX_BACKOFF)
            self.update_message(message, is_uncertain=is_uncertain, due_time=time.time() + backoff)

    def poll_store(self, modem: Modem) -> None:
        listing = modem.send_command("AT+CMGL=4\r")
        for entry in re.split(rb"\+CMGL: ", listing)[1:]:
            fields = re.match(rb"(?s)(\d+),[^\r]*,(\d+)\r.*?\b((?:[0-9A-F]{2}){16,})\r", entry)
            pdu = bytes.fromhex(fields[3].decode()) if fields else b""
            # A PDU that was truncated on the serial line stays in the store, and is read again at the next poll.
            if fields and len(tpdu := pdu[1 + pdu[0] :]) >= int(fields[2]):
                self.handle_pdu(tpdu)
                modem.send_command(f"AT+CMGD={int(fields[1])}\r")

    def handle_pdu(self, tpdu: bytes) -> None:
        """A PDU is listed again if its deletion fails or is interrupted, so each is handled only the first time."""
        received = None
        with self.database:
            is_new = self.database.execute("INSERT OR IGNORE INTO handled_pdus VALUES (?)", (tpdu,)).rowcount == 1
            if is_new and tpdu[0] & 3 == 2:
                self.store_report(tpdu)
            elif is_new and tpdu[0] & 3 == 0:
                received = self.store_inbound_part(tpdu)
        if received:
            announce(received=received)

    def store_report(self, tpdu: bytes) -> None:
        status = tpdu[decode_address(tpdu, 2)[1] + 14]
        # From 0x20 to 0x3F, the service centre is still trying.
        if not 0x20 <= status < 0x40:
            update = "UPDATE sent_parts SET is_delivered = ? WHERE reference = ? AND sent_time > ?"
            self.database.execute(update, (status == 0, tpdu[1], time.time() - REPORT_TIMEOUT))

    def store_inbound_part(self, tpdu: bytes) -> dict[str, str] | None:
        """Returns the message that this part completes, if any, and queues the reply to a command."""
        originator, offset = decode_address(tpdu, 1)
        user_data = tpdu[offset + 10 :]
        header_length = 1 + user_data[0] if tpdu[0] & 0x40 else 0
        text = decode_text(user_data, tpdu[offset + 9], header_length, is_ucs2=tpdu[offset + 1] & 0x0C == 8)
        if header_length and user_data[1:3] == b"\x00\x03":
            reference, total, sequence = user_data[3:6]
            key = (originator, reference)
            self.database.execute("INSERT INTO inbound_parts VALUES (?, ?, ?, ?)", (*key, sequence, text))
            matching_parts = "FROM inbound_parts WHERE originator = ? AND reference = ?"
            parts = self.database.execute(f"SELECT text {matching_parts} ORDER BY sequence", key).fetchall()
            if len(parts) < total:
                return None
            self.database.execute(f"DELETE {matching_parts}", key)
            text = "".join(part["text"] for part in parts)
        if text == "STATUS?":
            self.database.execute("INSERT INTO outbox (recipient, text) VALUES (?, 'STATUS armed')", (originator,))
        return {"from": originator, "text": text}

    def announce_deliveries(self) -> None:
        query = """SELECT outbox.*, min(is_delivered) AS has_no_failure FROM outbox
            JOIN sent_parts ON message_id = outbox.id WHERE state = 'sent' AND delivery IS NULL
            GROUP BY outbox.id HAVING count(is_delivered) = part_index OR NOT has_no_failure"""
        for message in self.database.execute(query).fetchall():
            self.update_message(message, delivery="delivered" if message["has_no_failure"] else "undelivered")

    def use_modem(self, message: sqlite3.Row | None) -> None:
        """The modem may have restarted or been unplugged since its last use, so it is opened and initialized again."""
        modem = Modem(os.environ["GSMRIG_PORT"])
        try:
            if not modem.initialize():
                raise OSError("the modem does not respond")
            modem.send_command('AT+CNMI=2,0,0,2,1;+CPMS="SM","SM","SM"\r')
            if time.monotonic() >= self.next_poll_time:
                self.poll_store(modem)
                self.announce_deliveries()
                self.next_poll_time = time.monotonic() + POLL_INTERVAL
            if message:
                self.send_next_part(modem, message)
        finally:
            os.close(modem.fd)

    def has_pending_work(self) -> bool:
        query = """SELECT 1 FROM outbox WHERE state = 'queued'
            UNION SELECT 1 FROM sent_parts WHERE is_delivered IS NULL AND sent_time > ?"""
        return self.database.execute(query, (time.time() - REPORT_TIMEOUT,)).fetchone() is not None

    def run_until_done(self) -> None:
        self.read_requests(timeout=0)
        while self.is_input_open or self.has_pending_work():
            query = "SELECT * FROM outbox WHERE state = 'queued' ORDER BY due_time, id"
            message = self.database.execute(query).fetchone()
            send_delay = message["due_time"] - time.time() if message else POLL_INTERVAL
            idle_time = min(send_delay, self.next_poll_time - time.monotonic())
            if idle_time <= 0:
                try:
                    self.use_modem(message if send_delay <= 0 else None)
                except (OSError, termios.error) as error:
                    print(f"modem error: {error}", file=sys.stderr)
                    idle_time = POLL_INTERVAL
            self.read_requests(timeout=max(idle_time, 0))


if __name__ == "__main__":
    Gateway(os.path.join(os.environ["GSMRIG_DIR"], "gateway.db")).run_until_done()
