"""What a check of a range concludes. Every form that is printed is made from this."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from firsthand_proto.text import format_time
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.review.statement import FileChange, Lines
from firsthand_reconciler.review.tested import Status, Tested

REVIEW_FORMAT = 1

WORST_FIRST = (Verdict.CONTRADICTED, Verdict.INCOMPLETE, Verdict.CORROBORATED)
_OF_TESTS = {
    Status.PASSED: Verdict.CORROBORATED,
    Status.FAILED: Verdict.CONTRADICTED,
    Status.NOT_RUN: Verdict.INCOMPLETE,
}


@dataclass(frozen=True)
class ReviewedRun:
    """A run that wrote or removed some of the range."""

    run: str
    verdict: Verdict
    name: str
    harness: str
    model: str
    reason: str = ""  # for a verdict other than corroborated


@dataclass(frozen=True)
class ReviewedFile:
    """A changed file."""

    path: str
    writers: Mapping[int, str | None]  # for each of its new lines
    others: tuple[str, ...] = ()  # runs that removed lines or the file, or wrote a binary one
    is_new_binary: bool = False
    is_covered: bool = True

    @classmethod
    def of(
        cls, change: FileChange, writers: Mapping[int, str], others: Iterable[str], *, is_covered: bool = True
    ) -> "ReviewedFile":
        """Only the change's own lines count, whatever else `writers` has."""
        own = {line: writers.get(line) for line in change.added_lines}
        is_new_binary = change.is_binary and change.after.blob not in ("", change.before.blob)
        return cls(change.after.path, own, tuple(sorted(others)), is_new_binary, is_covered)

    @property
    def runs(self) -> set[str]:
        """All that had a part in it."""
        return {*filter(None, self.writers.values()), *self.others}

    @property
    def unwitnessed(self) -> list[tuple[int, int]]:
        """The first and last line of each stretch that no run wrote."""
        return [(first, last) for first, last, run in _stretches(self.writers) if run is None]

    @property
    def witnessed(self) -> list[Lines]:
        """Each stretch that one run wrote."""
        return [Lines(first, last, run) for first, last, run in _stretches(self.writers) if run]

    @property
    def is_unwitnessed_binary(self) -> bool:
        """Whether it has new content, and neither lines to count nor a run that wrote it."""
        return self.is_new_binary and not self.others


@dataclass(frozen=True, kw_only=True)
class Review:
    """One range, from the ledger or from statements."""

    base: str
    head: str
    files: tuple[ReviewedFile, ...]
    runs: tuple[ReviewedRun, ...]
    tests: Tested | None = None
    requires_witnessed: bool = False
    signers: tuple[str, ...] | None = None  # None if the ledger itself was read
    is_self_signed: bool = False
    tampering: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def lines(self) -> Counter[str | None]:
        """How many each run wrote. None has those that no run wrote."""
        return Counter(run for file in self.files for run in file.writers.values())

    @property
    def uncovered(self) -> list[str]:
        """The changed files that no statement accounts for."""
        return [file.path for file in self.files if not file.is_covered]

    @property
    def lacks_a_witness(self) -> bool:
        """Whether any new content was written by no run."""
        return any(file.unwitnessed or file.is_unwitnessed_binary for file in self.files)

    @property
    def verdict(self) -> Verdict:
        """The worst of the runs, the tests and the evidence."""
        verdicts = {Verdict.CORROBORATED, *(run.verdict for run in self.runs)}
        if self.tests:
            verdicts.add(_OF_TESTS[self.tests.status])
        if self.tampering:
            verdicts.add(Verdict.CONTRADICTED)
        if self.uncovered or (self.requires_witnessed and self.lacks_a_witness):
            verdicts.add(Verdict.INCOMPLETE)
        return min(verdicts, key=WORST_FIRST.index)

    def masked(self, mask: Callable[[str], str]) -> "Review":
        """With `mask` applied to every text that is not Firsthand's own."""
        tests = self.tests
        return replace(
            self,
            files=tuple(replace(file, path=mask(file.path)) for file in self.files),
            runs=tuple(replace(run, name=mask(run.name), reason=mask(run.reason)) for run in self.runs),
            tests=tests and replace(tests, command=mask(tests.command), reason=mask(tests.reason)),
            remarks=tuple(map(mask, self.remarks)),
        )

    def to_json(self) -> dict[str, Any]:
        """As `check --json` prints it."""
        lines = self.lines
        return {
            "format": REVIEW_FORMAT,
            "self_signed": self.is_self_signed,
            "verdict": self.verdict.value,
            "base": self.base,
            "head": self.head,
            "source": "ledger" if self.signers is None else "statements",
            "signers": list(self.signers or ()),
            "runs": [{**vars(run), "lines": lines[run.run]} for run in self.runs],
            "lines_witnessed": lines.total() - lines[None],
            "lines_unwitnessed": lines[None],
            "files": [_file_to_json(file) for file in self.files],
            "uncovered": self.uncovered,
            "tests": self.tests and _tests_to_json(self.tests),
            "tampering": list(self.tampering),
            "remarks": list(self.remarks),
        }


def _stretches(writers: Mapping[int, str | None]) -> Iterable[tuple[int, int, str | None]]:
    numbered = enumerate(sorted(writers.items()))
    for (_, run), group in groupby(numbered, key=lambda each: (each[1][0] - each[0], each[1][1])):
        lines = [line for _, (line, _) in group]
        yield lines[0], lines[-1], run


def _file_to_json(file: ReviewedFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "runs": sorted(file.runs),
        "binary": file.is_new_binary,
        "witnessed": [{"first": each.first, "last": each.last, "run": each.run} for each in file.witnessed],
        "unwitnessed": [{"first": first, "last": last} for first, last in file.unwitnessed],
    }


def _tests_to_json(tests: Tested) -> dict[str, Any]:
    ending = tests.ending
    return {
        "command": tests.command,
        "folder": tests.folder,
        "status": tests.status.value,
        "run": ending and ending.run,
        "exit_code": ending and ending.exit_code,
        "ended": ending and format_time(ending.time_us),
        "reason": tests.reason,
    }
