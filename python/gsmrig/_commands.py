"""`gsmrig run` and `gsmrig sweep`."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

from gsmrig._binary import GsmrigError, find_binary, format_flags
from gsmrig._summary import Summary

PathArgument = str | os.PathLike[str]
Program = str | Sequence[PathArgument]


class Options(TypedDict, total=False):
    """The flags of the same names, with `_` for `-`. Durations are strings with a unit, such as `"30s"`."""

    profile: PathArgument
    seed: int | str | None
    target: PathArgument
    messages: int
    incoming: int
    alphabet: Literal["ascii", "gsm7", "ucs2", "mixed"]
    length: int | str
    number_format: Literal["international", "mixed"]
    require: str | Sequence[str]
    allow: str | Sequence[str]
    expect: str | Sequence[str]
    false_alarm: float
    max_send_delay: str
    max_attempts: int
    timeout: str
    backoff: str
    retry_on: str | Sequence[str]
    loopback: bool
    delivery_reports: bool
    delivery_wait: str
    clock: Literal["virtual", "wall"]
    speed: int
    deadline: str
    observe_for: str
    log: PathArgument
    junit: PathArgument


class SweepOptions(Options, total=False):
    scenario: PathArgument
    seeds: int
    exhaustive: int
    jobs: int
    shard: str
    fail_fast: bool
    cases: PathArgument
    known: PathArgument | Sequence[PathArgument]
    out: PathArgument


class RunOptions(Options, total=False):
    rig: PathArgument
    modem: str
    receiver: str
    port: PathArgument
    to: str | Sequence[str]
    budget: int
    sim_only: bool


def run_sweep(program: Program | None = None, *, flags: Sequence[str] = (), **options: Unpack[SweepOptions]) -> Summary:
    """Runs many seeds against `program`, a `target` or the built-in sender, and shrinks each distinct failure.

    `flags` are passed as they are, for those that have no keyword. Raises `GsmrigError` for invalid input.
    """
    return run_command(["sweep", *format_flags(options), *flags], program)


def run_scenario(
    scenario: PathArgument | None = None,
    program: Program | None = None,
    *,
    flags: Sequence[str] = (),
    **options: Unpack[RunOptions],
) -> Summary:
    """Runs a scenario file or saved case, or else one random scenario. The other arguments are as in `run_sweep`."""
    return run_command(["run", *format_flags({"scenario": scenario, **options}), *flags], program)


def run_command(arguments: list[str], program: Program | None) -> Summary:
    if program is not None:
        arguments += ["--", *(shlex.split(program) if isinstance(program, str) else [os.fspath(it) for it in program])]
    result = subprocess.run(
        [find_binary(), "--json", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return parse_summary(result.stdout, result.stderr, arguments)


def parse_summary(output: bytes, diagnostics: bytes, arguments: Sequence[str]) -> Summary:
    """Raises `GsmrigError` if the command did not get as far as a run."""
    fields = json.loads(output) if output.strip() else {}
    if "seed" not in fields:
        raise GsmrigError(fields.get("error") or diagnostics.decode(errors="replace").strip())
    return Summary(fields, arguments)
