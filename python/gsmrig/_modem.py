"""A modem for a test to drive: `gsmrig serve` on a pseudo-terminal, with its control socket."""

import collections
import contextlib
import json
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gsmrig._binary import GsmrigError, find_binary, format_flags
from gsmrig._commands import PathArgument, parse_summary
from gsmrig._summary import Summary

BENCH_ERROR_EXIT_CODE = 3
READY_POLL_SECONDS = 0.001
TRACE_LINES_MAX = 400
SIMULATED_RECIPIENT = "+447700900123"


class BenchUnavailableError(GsmrigError):
    """The port of the real modem cannot be opened."""


@dataclass(frozen=True)
class NetworkMessage:
    """A message that has reached the network, with its parts joined."""

    to: str
    text: str


class Modem:
    """A simulated modem, or with `rig` the same in front of a real one. Use it in a `with` statement.

    `options` are flags of `gsmrig serve`, as in `require="at-most-once"`.
    """

    port: str
    """The path of the pseudo-terminal."""
    seed: str
    recipient: str
    """A number to send to: a fictional one, or on a bench the first that the rig file lists."""

    def __init__(
        self,
        profile: PathArgument | None = None,
        *,
        seed: int | str | None = None,
        rig: PathArgument | None = None,
        **options: object,
    ) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="gsmrig-")
        directory = Path(self._directory.name)
        # The log of a real run is the record of what was spent, so it stays in `runs/`.
        defaults = {"rig": rig} if rig else {"profile": "instant", "log": directory / "log.jsonl"}
        settings = defaults | ({"profile": profile} if profile else {}) | {"seed": seed, **options}
        self._arguments = ["serve", *format_flags(settings)]
        addresses = format_flags({"pty": directory / "port", "control": directory / "control"})
        # A pipe would stop the modem whenever the test does not read it.
        self._diagnostics_path = directory / "diagnostics"
        with self._diagnostics_path.open("wb") as diagnostics:
            self._process = subprocess.Popen(
                [find_binary(), "--json", "--verbose", *self._arguments, *addresses],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=diagnostics,
            )
        self._summary: Summary | None = None
        self._final_trace = ""
        address = self._wait_until_ready()
        self.port = address["port"]
        self.seed = address["seed"]
        self.recipient = next(iter(address["recipients"]), SIMULATED_RECIPIENT)
        self._control = socket.socket(socket.AF_UNIX)
        self._control.connect(address["control"])
        self._responses = self._control.makefile("rb")

    def _wait_until_ready(self) -> dict[str, Any]:
        while self._process.poll() is None:
            if ready_line := re.search(rb"^(\{.*)\n", self._diagnostics_path.read_bytes(), re.MULTILINE):
                address: dict[str, Any] = json.loads(ready_line[1])
                return address
            time.sleep(READY_POLL_SECONDS)
        output, _ = self._process.communicate()
        fields = json.loads(output) if output else {"error": self._read_trace()}
        self._directory.cleanup()
        error_type = BenchUnavailableError if self._process.returncode == BENCH_ERROR_EXIT_CODE else GsmrigError
        raise error_type(fields["error"])

    def _read_trace(self) -> str:
        with self._diagnostics_path.open(encoding="utf-8", errors="replace") as lines:
            return "".join(collections.deque((line for line in lines if line[0] != "{"), TRACE_LINES_MAX))

    def send_request(self, command: str, **fields: object) -> dict[str, Any]:
        """Sends one request to the control socket, and returns its response."""
        self._control.sendall(json.dumps({"command": command, **fields}).encode() + b"\n")
        line = self._responses.readline()
        response: dict[str, Any] = json.loads(line) if line else {"ok": False, "error": "the modem has stopped"}
        if not response["ok"]:
            raise GsmrigError(response["error"])
        return response

    def inject_faults(self, *outcomes: str) -> None:
        """Gives each of the next submissions one of `outcomes`, such as `"cms:42"` or `"reply-lost"`."""
        self.send_request("faults", outcomes=outcomes)

    def inject_incoming(self, sender: str, text: str) -> None:
        """Delivers a message from `sender` to the modem."""
        self.send_request("incoming", **{"from": sender, "text": text})

    def inject_outage(self, duration: str) -> None:
        """Removes network coverage for `duration`, such as `"30s"`."""
        self.send_request("outage", lasts=duration)

    def reset(self) -> None:
        """Restarts the modem, as its reset pin does."""
        self.send_request("reset")

    def get_network_messages(self) -> list[NetworkMessage]:
        """Returns the messages that have reached the network, in order. A duplicate appears twice."""
        return [NetworkMessage(fields["to"], fields["text"]) for fields in self.send_request("network")["messages"]]

    def get_trace(self) -> str:
        """Returns the latest AT traffic and faults."""
        if self._summary is not None:
            return self._final_trace
        # The modem flushes its trace before it responds to a request.
        with contextlib.suppress(GsmrigError, OSError):
            self.send_request("faults", outcomes=[])
        return self._read_trace()

    def stop(self) -> Summary:
        """Stops the modem, and returns its summary. That fails after a protocol violation."""
        if self._summary is None:
            self._responses.close()
            self._control.close()
            self._process.terminate()
            output, _ = self._process.communicate()
            self._final_trace = self._read_trace()
            self._directory.cleanup()
            self._summary = parse_summary(output, self._final_trace.encode(), self._arguments)
        return self._summary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.stop()
