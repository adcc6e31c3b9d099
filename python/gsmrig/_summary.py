"""The `--json` summary of a run or a sweep."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Verdict = Literal["pass", "fail", "error"]


@dataclass(frozen=True)
class Violation:
    """One failure of a property."""

    property: str
    seed: str
    message: int | None
    """The number of the message that it concerns, counted from 1."""
    detail: str
    trace: tuple[str, ...]
    shrunk_case: str | None
    """The text of the smallest scenario file that fails the same way."""
    case_file: str | None
    """The saved case that failed, if the scenario was not random."""

    def __str__(self) -> str:
        origin = f"in {self.case_file}" if self.case_file else f"with seed {self.seed}"
        subject = f"message {self.message} " if self.message else ""
        lines = [f"{self.property} failed {origin}: {subject}{self.detail}", *(f"  {line}" for line in self.trace)]
        if self.shrunk_case:
            lines += ["smallest case:", *(f"  {line}" for line in self.shrunk_case.splitlines())]
        return "\n".join(map(escape_control_characters, lines))


def escape_control_characters(line: str) -> str:
    """Keeps a modem's or a program's text from controlling the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


class Summary(Mapping[str, Any]):
    """A result. Every key of `--json` is available by subscript, as in `summary["sent"]`."""

    def __init__(self, fields: Mapping[str, Any], arguments: Sequence[str]) -> None:
        self._fields = fields
        self._arguments = arguments

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<gsmrig.Summary verdict={self.verdict} seed={self.seed}>"

    @property
    def verdict(self) -> Verdict:
        verdict: Verdict = self["verdict"]
        return verdict

    @property
    def seed(self) -> str:
        return str(self["seed"])

    @property
    def violations(self) -> list[Violation]:
        return [
            Violation(
                property=fields["property"],
                seed=fields["seed"],
                message=fields.get("message"),
                detail=fields["detail"],
                trace=tuple(fields.get("story", ())),
                shrunk_case=fields.get("shrunk"),
                case_file=fields.get("case_file"),
            )
            for fields in self.get("violations", [])
        ]

    def __str__(self) -> str:
        """Shows the verdict, its causes with their seeds and traces, and the command that repeats the run."""
        lines = [f"gsmrig: {self.verdict} with seed {self.seed}"]
        if self.get("error"):
            lines.append(self["error"])
        for expectation in self.get("expectations", []):
            lines.append(f"expect {expectation['expect']}: {expectation['result']}; {expectation['detail']}")
        for group in self.get("failure_groups", []):
            faults = ", ".join(group["faults"]) or "no fault"
            lines.append(f"{group['count']} × {group['property']} after {faults}, first with seed {group['seed']}")
        lines += (f"note: {note}" for note in self.get("notes", []))
        if self.get("log"):
            lines.append(f"log: {self['log']}")
        command, *flags = self._arguments
        seed_flags = [] if any(flag.startswith("--seed=") for flag in flags) else [f"--seed={self.seed}"]
        lines.append("run again: " + shlex.join(["gsmrig", command, *seed_flags, *flags]))
        # Later violations without a trace or a case would only repeat the first.
        violations = [it for index, it in enumerate(self.violations) if index == 0 or it.shrunk_case or it.case_file]
        return "\n".join([*map(escape_control_characters, lines), *map(str, violations)])

    def assert_pass(self) -> None:
        """Raises `AssertionError` unless the verdict is `pass`."""
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(str(self))
