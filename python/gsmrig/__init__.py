"""Runs gsmrig from Python. All logic is in the `gsmrig` binary, which this package carries."""

from gsmrig._binary import GsmrigError, find_binary
from gsmrig._commands import Options, run_scenario, run_sweep
from gsmrig._modem import BenchUnavailableError, Modem, NetworkMessage
from gsmrig._summary import Summary, Violation

__all__ = [
    "BenchUnavailableError",
    "GsmrigError",
    "Modem",
    "NetworkMessage",
    "Options",
    "Summary",
    "Violation",
    "find_binary",
    "run_scenario",
    "run_sweep",
]
