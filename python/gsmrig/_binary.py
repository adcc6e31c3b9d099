"""Locates the binary, and turns keyword arguments into its flags."""

import functools
import os
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path


class GsmrigError(Exception):
    """gsmrig rejected its input, or could not run."""


@functools.cache
def find_binary() -> Path:
    """Returns the path of the binary that was installed with this package."""
    scripts = (file for file in metadata.files("gsmrig") or [] if file.name == "gsmrig")
    for script in scripts:
        return Path(script.locate()).resolve()
    raise GsmrigError("the installed gsmrig package has no `gsmrig` binary; install it again with pip")


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Formats `max_attempts=3` as `--max-attempts=3`. A list repeats the flag, and `None` or `False` omits it."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                flags.append(flag)
            elif item is not None and item is not False:
                # With `=`, a value that starts with a dash is not taken for a flag.
                flags.append(f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}")
    return flags
