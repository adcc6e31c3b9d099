"""The code under test: sends an alarm text through a modem, and retries if the network refuses it."""

import re

import serial


class AlarmSender:
    def __init__(self, port: str, timeout_seconds: float = 60) -> None:
        self.serial = serial.Serial(port, 115200, timeout=timeout_seconds)
        self.send_command("ATE0+CMGF=1;+CMEE=1;+CNMI=2,1")

    def send_command(self, command: str, terminator: str = "\r") -> str:
        """Returns the response, up to its final result code."""
        self.serial.write((command + terminator).encode())
        response = ""
        while not re.search(r"^(OK|ERROR|\+CM[SE] ERROR.*)\r\n\Z", response, re.MULTILINE):
            line = self.serial.readline()
            if not line:
                raise TimeoutError(f"no result for {command!r}")
            response += line.decode()
        return response

    def send_alarm(self, recipient: str, text: str, max_attempts: int = 3) -> bool:
        for _ in range(max_attempts):
            self.serial.write(f'AT+CMGS="{recipient}"\r'.encode())
            self.serial.read_until(b"> ")
            if "+CMGS:" in self.send_command(text, terminator="\x1a"):
                return True
        return False

    def wait_for_command(self) -> str:
        """Returns the text of the next inbound message."""
        self.serial.read_until(b"+CMTI:")
        index = self.serial.readline().decode().split(",")[1].strip()
        return self.send_command(f"AT+CMGR={index}").split("\r\n")[2]
