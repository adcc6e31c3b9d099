import gsmrig
import pytest

SEND_ALARM_TEST = """
from alarm import AlarmSender

def test_alarm(gsmrig_modem):
    gsmrig_modem.inject_faults("cms:42")
    assert AlarmSender(gsmrig_modem.port).send_alarm(gsmrig_modem.recipient, "Door open", max_attempts={})
    assert [message.text for message in gsmrig_modem.get_network_messages()] == ["Door open"]
"""


def test_a_failure_shows_the_seed_and_the_trace(pytester: pytest.Pytester) -> None:
    pytester.makepyfile(SEND_ALARM_TEST.format(1))
    result = pytester.runpytest_subprocess("--gsmrig-seed", "77")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*gsmrig modem, seed 77*", "*AT+CMGS*", "*+CMS ERROR: 42*"])


def test_a_protocol_violation_is_reported_although_the_assertions_hold(pytester: pytest.Pytester) -> None:
    pytester.makepyfile("""
        from alarm import AlarmSender

        def test_bad_pdu(gsmrig_modem):
            sender = AlarmSender(gsmrig_modem.port)
            sender.send_command("AT+CMGF=0")
            assert "ERROR" in sender.send_command("AT+CMGS=20\\r00", terminator="\\x1a")
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*protocol failed with seed*"])


def test_the_marker_selects_the_profile(pytester: pytest.Pytester) -> None:
    pytester.makepyfile("""
        import pytest

        @pytest.mark.gsmrig("flaky", seed=5)
        def test_profile(gsmrig_modem):
            assert (gsmrig_modem.seed, gsmrig_modem.stop()["profile"]) == ("5", "flaky")
    """)
    pytester.runpytest_subprocess("--gsmrig-rig", "missing.toml").assert_outcomes(passed=1)


def test_each_saved_case_is_a_test(pytester: pytest.Pytester) -> None:
    cases = pytester.mkdir("cases")
    (cases / "plain.csv").write_text("to,text\n+447700900123,hello\n")
    gsmrig.run_sweep(profile="hostile", seed=1, seeds=30, require="at-most-once", out=cases / "duplicate.toml")
    pytester.makepyfile("""
        import gsmrig, pytest

        @pytest.mark.gsmrig_cases("cases")
        def test_case(gsmrig_case):
            gsmrig.run_scenario(gsmrig_case, seed=1).assert_pass()
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED *test_case?duplicate?*"])


def test_the_same_test_runs_on_a_bench_within_its_budget(pytester: pytest.Pytester) -> None:
    pytester.makepyfile(SEND_ALARM_TEST.format(2))
    # A second simulated modem takes the place of the hardware.
    with gsmrig.Modem() as hardware:
        rig = f"modem.port = '{hardware.port}'\nguard = {{ recipients = ['+447700900777'], per_day = 1 }}"
        pytester.makefile(".toml", rig=rig)
        pytester.runpytest_subprocess("--gsmrig-rig", "rig.toml").assert_outcomes(passed=1)
        over_budget = pytester.runpytest_subprocess("--gsmrig-rig", "rig.toml")
        over_budget.assert_outcomes(failed=1, errors=1)
        over_budget.stdout.fnmatch_lines(["*budget of 1 submission is spent*"])
        assert hardware.get_network_messages() == [gsmrig.NetworkMessage("+447700900777", "Door open")]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([], "--gsmrig-rig"), (["--gsmrig-rig=none.toml"], "none.toml"), (["--gsmrig-rig=rig.toml"], "unplugged")],
)
def test_without_a_bench_a_test_is_skipped(pytester: pytest.Pytester, arguments: list[str], reason: str) -> None:
    pytester.makefile(".toml", rig="modem.port = './unplugged'\nguard.recipients = ['+447700900777']")
    pytester.makepyfile("def test_bench(gsmrig_rig, gsmrig_modem): assert False")
    result = pytester.runpytest_subprocess("-rs", *arguments)
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines([f"*no bench: *{reason}*"])
