"""An example suite. Run it with `pytest`, or on a bench with `pytest --gsmrig-rig rig.toml`."""

import sys
from pathlib import Path

import gsmrig
import pytest
from alarm import AlarmSender

SENDER = [sys.executable, str(Path(__file__).parent.parent / "sender.py")]


def test_an_alarm_is_sent_once_after_two_refusals(gsmrig_modem: gsmrig.Modem) -> None:
    gsmrig_modem.inject_faults("cms:42", "cms:41")
    assert AlarmSender(gsmrig_modem.port).send_alarm(gsmrig_modem.recipient, "Door open")
    assert [message.text for message in gsmrig_modem.get_network_messages()] == ["Door open"]


def test_an_inbound_command_is_read(gsmrig_modem: gsmrig.Modem) -> None:
    sender = AlarmSender(gsmrig_modem.port)
    gsmrig_modem.inject_incoming("+447700900456", "STATUS?")
    assert sender.wait_for_command() == "STATUS?"


def test_the_sender_survives_hostile_faults() -> None:
    gsmrig.run_sweep(SENDER, profile="hostile", messages=10, seeds=20).assert_pass()


@pytest.mark.gsmrig_cases("cases")
def test_saved_case(gsmrig_case: Path) -> None:
    gsmrig.run_scenario(gsmrig_case, SENDER).assert_pass()
