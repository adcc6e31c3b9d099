import re
import shlex
import subprocess
import sys
from pathlib import Path

import gsmrig
import pytest


def test_a_failed_sweep_shows_its_seed_trace_case_and_a_command_that_repeats_it() -> None:
    summary = gsmrig.run_sweep(profile="hostile", seeds=30, require="at-most-once")
    with pytest.raises(AssertionError) as failure:
        summary.assert_pass()
    text = str(failure.value)
    for expected in [f"seed {summary.violations[0].seed}", "AT+CMGS", "[[message]]", "at-most-once failed"]:
        assert expected in text
    arguments = shlex.split(re.findall("run again: gsmrig (.*)", text)[0])
    repeated = subprocess.run([sys.executable, "-m", "gsmrig", *arguments], capture_output=True, text=True, check=False)
    assert repeated.returncode == 1
    assert summary["digest"] in repeated.stdout


def test_options_become_flags() -> None:
    summary = gsmrig.run_scenario(seed="-7 x", messages=4, loopback=True, require=["fifo", "delivered"], log=Path("a"))
    summary.assert_pass()
    assert (summary["delivery"]["delivered"], summary["log"]) == (4, "a")


def test_an_external_program_runs_under_virtual_time() -> None:
    summary = gsmrig.run_scenario(program="sh -c 'sleep 20; exit 3'", messages=1)
    assert (summary.verdict, summary.violations[0].property, summary["clock"]) == ("fail", "settled", "virtual")


def test_invalid_input_raises_the_error_of_the_binary() -> None:
    with pytest.raises(gsmrig.GsmrigError, match="hostile"):
        gsmrig.run_sweep(profile="hostil")
    with pytest.raises(gsmrig.GsmrigError, match="--nosuch"):
        gsmrig.run_sweep(flags=["--nosuch"])
    with pytest.raises(gsmrig.GsmrigError, match="hostile"):
        gsmrig.Modem("hostil")
    with gsmrig.Modem() as modem, pytest.raises(gsmrig.GsmrigError, match="reply-lost"):
        modem.inject_faults("reply-lots")


def test_text_cannot_control_the_terminal() -> None:
    violation = gsmrig.Violation("intact", "1", 1, "a\x1b[2J\u202e", ("b\x07",), None, None)
    assert str(violation) == "intact failed with seed 1: message 1 a\\x1b[2J\\u202e\n  b\\x07"


def test_a_stopped_modem_leaves_no_file(tmp_path: Path) -> None:
    with gsmrig.Modem() as modem:
        port = Path(modem.port)
        assert port.is_char_device()
    assert (port.parent.exists(), list(tmp_path.iterdir()), modem.stop().verdict) == (False, [], "pass")
