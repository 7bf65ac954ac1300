"""Collects what the checks find, so that one fault does not hide the next."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.verify.result import Problem

_MOST_OF_A_KIND = 20


class Notes:
    """Keeps the first few of each kind for each writer, and counts the rest."""

    def __init__(self, run: str | None = None) -> None:
        self.run = run
        self._problems, self._gaps = _Capped(), _Capped()

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._problems.all(self.run)

    @property
    def gaps(self) -> tuple[Problem, ...]:
        return self._gaps.all(self.run)

    def tampered(self, kind: str, message: str, writer: str | None = None, seq: int | None = None) -> None:
        self._problems.add(Problem(kind, message, self.run, writer, seq))

    def gap(self, kind: str, message: str, writer: str | None = None, seq: int | None = None) -> None:
        self._gaps.add(Problem(kind, message, self.run, writer, seq))

    @contextmanager
    def checking(self, kind: str, subject: str, writer: str | None = None) -> Iterator[None]:
        """Notes a failed check and carries on. Evidence was well-formed once, so malformed is tampered."""
        try:
            yield
        except (FormatError, VerificationError) as error:
            self.tampered(kind, f"{subject} does not hold: {error}.", writer)


class _Capped:
    def __init__(self) -> None:
        self._kept: list[Problem] = []
        self._counts: Counter[tuple[str, str | None]] = Counter()

    def add(self, problem: Problem) -> None:
        self._counts[problem.kind, problem.writer] += 1
        if self._counts[problem.kind, problem.writer] <= _MOST_OF_A_KIND:
            self._kept.append(problem)

    def all(self, run: str | None) -> tuple[Problem, ...]:
        rest = (
            Problem(kind, f"{count - _MOST_OF_A_KIND:,} more of this kind are not listed.", run, writer)
            for (kind, writer), count in self._counts.items()
            if count > _MOST_OF_A_KIND
        )
        return (*self._kept, *rest)
