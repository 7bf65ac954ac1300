"""Checks a range from the statements in git notes and a trust file, with no ledger."""

from collections.abc import Iterable, Iterator
from functools import cache

from firsthand.review.notes import GitNotes
from firsthand.review.ranges import Range
from firsthand_proto.errors import FormatError
from firsthand_proto.trust import Trust
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.review.believing import Claim
from firsthand_reconciler.review.commands import Invocation
from firsthand_reconciler.review.covering import Account, Coverage
from firsthand_reconciler.review.review import Review, ReviewedFile, ReviewedRun
from firsthand_reconciler.review.tested import Ending, judge_tests

_MOST_DOUBTS = 10
_OTHER_RULES = "Its verdict rests on a rules file that this check was not given with --rules."


class Attested:
    """`rules` is the SHA-256 of the only rules file that a verdict may rest on."""

    def __init__(self, span: Range, trust: Trust, rules: str | None) -> None:
        self._span, self._trust, self._rules = span, trust, rules
        self._doubts: dict[Claim, str | None] = {}
        self._places: dict[Claim, str] = {}
        self._unreadable: list[str] = []
        in_range = {span.head, *span.logged("%H")}
        for target, line in GitNotes(span.repository).lines():
            try:
                claim = Claim.read(line)
            except FormatError as error:
                if target in in_range:
                    self._unreadable.append(f"A statement on commit {target[:12]} cannot be read: {error}.")
                continue
            self._places[claim] = target
            if target in in_range:
                self._is_believed(claim)

    def review(self, command: str | None) -> Review:
        """With `command` as the tests."""
        span = self._span
        coverage = Coverage(self._places, self._is_believed, cache(span.follows))
        files, used = [], set[Claim]()
        for change in span.changes:
            account = coverage.account(change)
            known = account or Account()
            files.append(ReviewedFile.of(change, known.writers, known.others, is_covered=bool(account)))
            used |= known.claims
        on_this_tree = [
            each for each in self._places if each.predicate.tree == span.tree and self._is_believed(each)
        ]
        tests = None
        if command is not None:
            tests = judge_tests(command, span.folder, lambda part: _endings(on_this_tree, part))
            used.update(on_this_tree)
        # An altered copy beside statements that do the whole job is only noise, which anyone could push.
        is_whole = all(file.is_covered for file in files) and (tests is None or tests.ending is not None)
        altered = [] if is_whole else [claim for claim in self._doubts if claim.is_altered]
        doubted = [claim for claim, doubt in self._doubts.items() if doubt and claim not in altered]
        return Review(
            base=span.base,
            head=span.head,
            files=tuple(files),
            runs=tuple(self._run(run) for run in sorted({run for file in files for run in file.runs})),
            tests=tests,
            signers=tuple(sorted({claim.predicate.signer.name for claim in used})),
            is_self_signed=any(self._trust.one_holder or claim.predicate.signer.is_author for claim in used),
            tampering=tuple(map(self._doubt, altered[:_MOST_DOUBTS])),
            remarks=(*map(self._doubt, doubted[:_MOST_DOUBTS]), *self._unreadable[:_MOST_DOUBTS]),
        )

    def _is_believed(self, claim: Claim) -> bool:
        if claim not in self._doubts:
            self._doubts[claim] = claim.doubt(self._trust)
        return self._doubts[claim] is None

    def _doubt(self, claim: Claim) -> str:
        return f"A statement on commit {self._places[claim][:12]} {self._doubts[claim]}."

    def _run(self, run: str) -> ReviewedRun:
        """The newest verdict stands, but no later one takes back a contradiction."""
        said = [
            (claim.predicate, each)
            for claim in self._places
            for each in claim.predicate.runs
            if each.run == run and self._is_believed(claim)
        ]
        predicate, entry = max(
            said, key=lambda pair: (pair[1].verdict is Verdict.CONTRADICTED, pair[0].time_us)
        )
        verdict, reason = entry.verdict, ""
        if verdict is not Verdict.CORROBORATED:
            reason = f"Where its ledger is, firsthand audit {run[:12]} says why it is {verdict}."
        elif predicate.rules not in (None, self._rules):
            verdict, reason = Verdict.INCOMPLETE, _OTHER_RULES
        return ReviewedRun(run, verdict, entry.name, entry.harness, entry.model, reason)


def _endings(claims: Iterable[Claim], part: Invocation) -> Iterator[Ending]:
    for claim in claims:
        digest = part.digest(claim.predicate.salt)
        results = (each for each in claim.predicate.commands if each.command == digest)
        yield from (Ending(each.run, each.exit_code, each.time_us) for each in results)
