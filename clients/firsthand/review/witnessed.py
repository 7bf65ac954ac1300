"""Checks a range against the ledger: who wrote its lines, and which commands ran on its last tree."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.evidence import load
from firsthand.auditing.index import Index
from firsthand.git.blaming import Blamer
from firsthand.git.runs import Runs
from firsthand.review.ranges import Range, Snapshot, differing
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.index.tokens import token
from firsthand_reconciler.review.commands import Invocation, wanted
from firsthand_reconciler.review.review import Review, ReviewedFile, ReviewedRun
from firsthand_reconciler.review.statement import FileChange
from firsthand_reconciler.review.tested import (
    Ending,
    RunOnCommit,
    Tested,
    judge_tests,
    steady_trace,
    tree_keys,
)
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.runs import secrets_of

_MOST_KEYS = 50_000


class Witnessed:
    """The index only says where to look. Every answer rests on evidence that has been verified."""

    def __init__(self, span: Range, auditor: Auditor, progress: Callable[[int, int], None]) -> None:
        assert auditor.ledger is not None
        self._span, self._auditor, self._ledger, self._progress = span, auditor, auditor.ledger, progress
        self._runs = Runs(auditor, progress=progress)
        self._blamer = Blamer(self._runs, span.repository)
        self._tampered: list[str] = []
        self._unproven: set[str] = set()
        self._remarks: list[str] = []
        self._evidence: dict[str, RunEvidence] = {}

    def review(self, command: str | None) -> Review:
        """With `command` as the tests."""
        files = tuple(map(self._file, self._span.changes))
        runs = tuple(map(self._run, sorted({run for file in files for run in file.runs})))
        tests = None if command is None else self._tests(command)
        return Review(
            base=self._span.base,
            head=self._span.head,
            files=files,
            runs=runs,
            tests=tests,
            tampering=self.tampering,
            remarks=tuple(dict.fromkeys([*self._runs.remarks, *self._remarks])),
        )

    @property
    def tampering(self) -> tuple[str, ...]:
        """A sentence for each run so far that bears on the range and does not verify."""
        runs = dict.fromkeys([*self._runs.tampered, *self._tampered])
        return tuple(
            f"The evidence of run {run[:12]} does not verify, and it may bear on this range." for run in runs
        )

    def writers_keys(self) -> set[bytes]:
        """Those of all the runs that were read."""
        return {member.key for evidence in self._evidence.values() for member in evidence.manifest.writers}

    @cached_property
    def on_head(self) -> list[RunOnCommit]:
        """The runs that may have had the head's files. The newest is first."""
        snapshot, runs = Snapshot(self._span.repository, self._span.tree), []
        for run in self._candidates():
            loaded = load(run, self._auditor.trust, self._ledger)
            if loaded.verification.problems:
                self._tampered.append(run)
                continue
            if gaps := loaded.verification.audit_gaps:
                self._unproven.add(run)
                self._remarks.append(f"The commands of run {run[:12]} do not count. {gaps[0].message}")
            self._evidence[run] = loaded.evidence
            runs.append(RunOnCommit(loaded.evidence, snapshot))
        return runs

    def endings(self, command: Invocation) -> list[Ending]:
        """Its last on the head's files, if any. A run with a gap proves nothing, but its failure ends a pass."""
        found = filter(None, (run.ending(command) for run in self.on_head))
        telling = [ending for ending in found if ending.exit_code or ending.run not in self._unproven]
        last = sorted(telling, key=lambda ending: ending.time_us)[-1:]
        return [ending for ending in last if ending.run not in self._unproven]

    def _candidates(self) -> Iterator[str]:
        keys = self._tree_keys()
        index = Index(self._ledger, self._auditor.trust, self._progress)
        found = index.with_any({token("tree", key) for key in keys})
        yield from (match.run.id for match in found.matches)
        # Damaging a run in which the tests failed must not bring back an earlier pass.
        for run in (*found.uncovered.failed, *found.uncovered.waiting):
            with suppress(FormatError, VerificationError):
                if not tree_keys(steady_trace(self._ledger.evidence(run)).tree).isdisjoint(keys):
                    yield run
        if sentence := replace(found.uncovered, erased=0, waiting=[]).sentence:
            self._remarks.append(f"The search for commands {sentence}")

    def _tree_keys(self) -> list[str]:
        """A run on the head's files started on one of the range's trees, or saw one of its new contents."""
        span, repository = self._span, self._span.repository
        starts = [span.base, *filter(None, [repository.commit(f"{span.head}^")])]
        trees = [repository.text("rev-parse", f"{commit}^{{tree}}") for commit in starts]
        blobs = (after.blob for start in starts for _, after in differing(repository, start, span.head))
        return [span.tree, *trees, *span.logged("%T"), *span.sha256s.values(), *blobs][:_MOST_KEYS]

    def _file(self, change: FileChange) -> ReviewedFile:
        span, path = self._span, change.after.path
        blamed = self._blamer.lines(path, span.head) if change.added_lines else []
        writers = {line.number: line.run.id for line in blamed if line.run}
        only_adds = bool(change.hunks) and not any(hunk.removed for hunk in change.hunks)
        if only_adds and writers.keys() >= set(change.added_lines):
            return ReviewedFile.of(change, writers, ())
        others = self._blamer.contributors(path, span.base, span.head, change.before.path)
        return ReviewedFile.of(change, writers, (run.id for run in others))

    def _run(self, run: str) -> ReviewedRun:
        witnessed = self._runs.load(run)
        report = witnessed.report.masked(os.environ)
        self._evidence[run], audit = report.evidence, report.audit
        reasons = [each.message for each in audit.findings] + [each.message for each in audit.gaps]
        named = (witnessed.name, witnessed.harness, witnessed.model)
        name, harness, model = (report.secrets.mask(each or "") for each in named)
        return ReviewedRun(run, audit.verdict, name, harness, model, reasons[0] if reasons else "")

    def _tests(self, command: str) -> Tested:
        tests = judge_tests(command, self._span.folder, self.endings)
        if tests.ending:
            return tests
        folders = dict.fromkeys((self._span.folder, "."))
        missing = [part for folder in folders for part in wanted(command, folder) if not self.endings(part)]
        for explain in (RunOnCommit.why_not, RunOnCommit.nearest):
            for run in self.on_head:
                if reason := next(filter(None, (explain(run, part) for part in missing)), None):
                    return replace(tests, reason=self._secrets(run.run).mask(reason))
        return replace(tests, reason=f"To witness it: firsthand run -- {command}")

    def _secrets(self, run: str) -> Secrets:
        return secrets_of(self._evidence[run], os.environ)
