"""The runs that changed a repository's files. The index only proposes them: each is then verified and audited."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.index import Index
from firsthand.git.places import Places
from firsthand.git.repository import Repository
from firsthand_proto.environment import Start
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError, VerificationError
from firsthand_proto.events import Standing
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.index.line_tokens import line_tokens
from firsthand_reconciler.lines.changes import FileChange
from firsthand_reconciler.lines.fitting import Text
from firsthand_reconciler.lines.reading import changes_of, trace_of
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.wire import exchanges


@dataclass(frozen=True, eq=False)
class WitnessedRun:
    """An audited run with its changes of files. Nothing in it is masked."""

    report: Report
    start: Start
    changes: Sequence[FileChange] = ()  # in order of time; none if it was erased or tampered with

    @classmethod
    def of(cls, report: Report) -> "WitnessedRun":
        """From a report that is not masked."""
        if report.verification.problems or report.verification.erasure:
            return cls(report, Trace().start)
        trace = trace_of(report.evidence)
        return cls(report, trace.start, changes_of(report.evidence, report.audit, trace))

    @property
    def id(self) -> str:
        """In full."""
        return self.report.audit.run

    @property
    def name(self) -> str:
        """Empty if it was given none."""
        return self.report.manifest.name if self.report.manifest else ""

    @property
    def harness(self) -> str | None:
        """As the audit names it."""
        return self.report.audit.harness

    @property
    def verdict(self) -> Verdict:
        """Of an audit made just now."""
        return self.report.audit.verdict

    @property
    def workspace(self) -> str:
        """The folder in which it started."""
        return self.start.workspace

    @property
    def model(self) -> str | None:
        """The one that it asked most often."""
        return next((name for name, _ in Counter(self.models.values()).most_common(1)), None)

    @cached_property
    def models(self) -> dict[int, str]:
        """The model of each reply, by its event's sequence number."""
        replies = exchanges(self.report.evidence.events(Standing.MODEL))
        return {each.response_seq: each.model for each in replies if each.response_seq and each.model}


class Runs:
    """Loads each run once. The auditor needs a ledger."""

    def __init__(self, auditor: Auditor, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        assert auditor.ledger is not None
        self._auditor, self._ledger = replace(auditor, with_secrets=True), auditor.ledger
        self._index, self._progress = Index(auditor.ledger, auditor.trust, progress=progress), progress
        self._loaded: dict[str, WitnessedRun] = {}
        self._tokens: dict[str, set[int]] = {}
        self._remarks: dict[str, None] = {}

    @property
    def remarks(self) -> list[str]:
        """Sentences on the runs that could not be looked at, and so may have written more."""
        return list(self._remarks)

    @property
    def tampered(self) -> list[str]:
        """The ids of those that were loaded, and whose evidence did not hold."""
        return [run.id for run in self._loaded.values() if run.report.verification.problems]

    def load(self, run: str) -> WitnessedRun:
        """By its id."""
        if run not in self._loaded:
            self._loaded[run] = WitnessedRun.of(self._auditor.audit(run))
        return self._loaded[run]

    def touching(self, repository: Repository | None, paths: Iterable[Path]) -> list[WitnessedRun]:
        """Those that changed these files, in any clone or worktree of the repository. The oldest is first."""
        places = Places(repository)
        names = {places.name(path) for path in paths}
        found = self.proposed(places, names)
        return [
            run for run in found if any(places.name_in(run.start, each.path) in names for each in run.changes)
        ]

    def proposed(self, places: Places, names: Iterable[str], text: Text | None = None) -> list[WitnessedRun]:
        """Those that may have written a file with one of these names, or with this text. The oldest is first."""
        tokens = places.tokens(list(names), text)
        found = self._index.with_any(tokens)
        ids = [match.run.id for match in found.matches]
        unindexed = (*found.uncovered.open, *found.uncovered.failed, *found.uncovered.waiting)
        ids += [run for run in unindexed if not self._tokens_of(run).isdisjoint(tokens)]
        if sentence := replace(found.uncovered, open=[], waiting=[]).sentence:
            self._remarks[sentence] = None
        return sorted(self._load_all(ids), key=lambda run: run.changes[0].time_us)

    def _load_all(self, ids: Sequence[str]) -> Iterator[WitnessedRun]:
        for done, run in enumerate(ids):
            self._progress(done, len(ids))
            try:
                loaded = self.load(run)
            except UnreachableError:
                raise
            except FirsthandError as error:
                self._remarks[f"Run {run[:12]} could not be read, so its lines have no run: {error}"] = None
                continue
            if loaded.report.verification.problems:
                self._remarks[f"Run {run[:12]} was tampered with, so its lines have no run."] = None
            if loaded.changes:
                yield loaded

    def _tokens_of(self, run: str) -> set[int]:
        """For a run that the index lacks, such as one that is still open."""
        if run not in self._tokens:
            self._tokens[run] = set()
            with suppress(FormatError, VerificationError):  # the index has said what is wrong with it
                self._tokens[run] = set(line_tokens(trace_of(self._ledger.evidence(run))))
        return self._tokens[run]
