#!/usr/bin/env python3
"""Puts the python-gsmmodem library behind gsmrig's JSON protocol.

pip install python-gsmmodem-new
gsmrig run --target examples/gsmmodem.toml --profile clean
"""

import json
import os
import sys

from gsmmodem.exceptions import CommandError, TimeoutException  # type: ignore[import-untyped, import-not-found, unused-ignore]
from gsmmodem.modem import GsmModem  # type: ignore[import-untyped, import-not-found, unused-ignore]


def main() -> None:
    # The library treats a URC that arrives during a command as part of the response, so URCs are disabled.
    modem = GsmModem(os.environ["GSMRIG_PORT"], 115200, AT_CNMI="2,0,0,0")
    modem.connect()
    for line in sys.stdin.buffer:
        message = json.loads(line)
        try:
            modem.sendSms(message["to"], message["text"])
            state = "sent"
        except CommandError:
            state = "failed"
        except TimeoutException:
            state = "unknown"
        print(json.dumps({"id": message["id"], "state": state}), flush=True)
    modem.close()


if __name__ == "__main__":
    main()
