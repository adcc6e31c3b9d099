"""The pytest plugin: the `gsmrig_modem` fixture, saved cases as parametrised tests, and the bench option."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from gsmrig._modem import BenchUnavailableError, Modem

SCENARIO_SUFFIXES = {".toml", ".csv", ".tsv", ".txt"}
MODEM_KEY = pytest.StashKey[Modem]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gsmrig")
    group.addoption("--gsmrig-seed", metavar="SEED", help="the seed of every modem, run and sweep that sets none")
    group.addoption(
        "--gsmrig-rig",
        metavar="FILE",
        type=Path,
        help="put the real modem of this rig file behind gsmrig_modem; this sends real messages, under the guard",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in [
        "gsmrig(profile, seed, **flags): the settings of gsmrig_modem, as for gsmrig.Modem",
        "gsmrig_cases(directory): run the test for each scenario file in the directory, as gsmrig_case",
    ]:
        config.addinivalue_line("markers", marker)
    if (seed := config.getoption("gsmrig_seed")) is not None:
        os.environ["SEED"] = seed


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("gsmrig_cases")
    if marker is None:
        return
    directory = metafunc.definition.path.parent.joinpath(*marker.args)
    if not directory.is_dir():
        pytest.fail(f"gsmrig_cases: {directory} is not a directory", pytrace=False)
    cases = sorted(path for path in directory.iterdir() if path.suffix.lower() in SCENARIO_SUFFIXES)
    metafunc.parametrize("gsmrig_case", cases, ids=[path.stem for path in cases])


@pytest.fixture
def gsmrig_rig(request: pytest.FixtureRequest) -> Path:
    """The rig file that `--gsmrig-rig` names. Without one, the test is skipped."""
    option: Path | None = request.config.getoption("gsmrig_rig")
    if option is None:
        pytest.skip("no bench: name its rig file with --gsmrig-rig")
    rig = request.config.invocation_params.dir / option
    if not rig.exists():
        pytest.skip(f"no bench: the rig file {rig} does not exist")
    return rig


@pytest.fixture
def gsmrig_modem(request: pytest.FixtureRequest) -> Iterator[Modem]:
    """A modem on a pseudo-terminal: simulated, or with `--gsmrig-rig` in front of the real one."""
    marker = request.node.get_closest_marker("gsmrig") or pytest.mark.gsmrig.mark
    # A test that names a profile depends on its faults, so it stays on the simulator.
    has_profile = bool(marker.args) or "profile" in marker.kwargs
    has_bench = request.config.getoption("gsmrig_rig") is not None and not has_profile
    bench_options: dict[str, Any] = {"rig": request.getfixturevalue("gsmrig_rig")} if has_bench else {}
    try:
        modem = Modem(*marker.args, **{**bench_options, **marker.kwargs})
    except BenchUnavailableError as error:
        pytest.skip(f"no bench: {error}")
    with modem:
        request.node.stash[MODEM_KEY] = modem
        yield modem
    # Other fixtures may use the port until their own teardown, so protocol violations are reported only now.
    modem.stop().assert_pass()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    modem = item.stash.get(MODEM_KEY, None)
    if modem and report.failed:
        heading = f"gsmrig modem, seed {modem.seed} (repeat with --gsmrig-seed={modem.seed})"
        report.sections.append((heading, modem.get_trace()))
    return report
