"""Lists runs by what the ledger says of them, by their verdicts, and by what the index holds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from firsthand.auditing.index import Index
from firsthand.sdk.channel import StatusError
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.reading import RunInfo
from firsthand_reconciler.index.entry import Summary
from firsthand_reconciler.index.query import Query

_Judged = tuple[RunInfo, str | None]  # with its verdict, filed or just reached


class Listing:
    """`filters` are the fields of `SearchRunsRequest`. Neither rows nor remarks are masked."""

    def __init__(self, ledger: Ledger, filters: dict[str, Any], progress: Callable[[int, int], None]) -> None:
        self._ledger, self._filters, self._progress = ledger, filters, progress
        self._index = Index(ledger, progress=progress)
        self.remarks: list[str] = []

    def rows(
        self, query: Query, verdict: str | None, finding: str | None, filed: bool, limit: int | None
    ) -> list[dict[str, Any]]:
        """Newest first. Unless `filed`, a run without a verdict is audited if one is asked for."""
        from firsthand.auditing.fleet import describe

        summaries = None
        if query != Query():
            found = self._index.search(query, None if verdict or finding else limit, **self._filters)
            self.remarks += filter(None, [found.uncovered.sentence])
            summaries = {match.run.id: match.summary for match in found.matches}
        if summaries is not None and not (verdict or finding):
            judged: list[_Judged] = [(match.run, match.run.verdict or None) for match in found.matches]
        else:
            judged = list(islice(self._by_verdict(summaries, verdict, finding, filed), limit))
        if summaries is None:
            summaries = self._summaries([run for run, _ in judged])
        return [describe(run) | _details(run, said, summaries.get(run.id, Summary())) for run, said in judged]

    def _by_verdict(
        self, among: dict[str, Summary] | None, verdict: str | None, finding: str | None, filed: bool
    ) -> Iterator[_Judged]:
        def chosen(**more: Any) -> Iterator[RunInfo]:
            return (
                run for run in self._ledger.runs(**self._filters, **more) if among is None or run.id in among
            )

        matches = chosen(verdict=verdict, finding_kind=finding)
        if not (verdict or finding) or filed or verdict == "none":
            return ((run, run.verdict or None) for run in matches)
        return self._audited([*matches, *chosen(verdict="none")], verdict, finding)

    def _audited(
        self, runs: Iterable[RunInfo], verdict: str | None, finding: str | None
    ) -> Iterator[_Judged]:
        from firsthand.auditing import fleet
        from firsthand.auditing.auditor import Auditor

        ordered = sorted(runs, key=lambda run: -run.number)
        for done, run in enumerate(ordered):
            self._progress(done, len(ordered))
            if run.verdict:
                yield run, run.verdict
                continue
            outcome = fleet.audit_run(Auditor(self._ledger), run)
            if outcome.verdict == fleet.UNCHECKED:
                self.remarks.append(f"left out {run.id[:12]}, which could not be audited: {outcome.sentence}")
            elif verdict in (None, outcome.verdict) and (finding is None or finding in outcome.findings):
                yield run, outcome.verdict

    def _summaries(self, runs: list[RunInfo]) -> dict[str, Summary]:
        try:
            summaries, uncovered = self._index.summaries(runs)
        except StatusError as error:  # as from a server that has not been upgraded yet
            self.remarks.append(f"prompts and repositories are not shown, since {error}")
            return {}
        if uncovered.count:
            self.remarks.append(f"some prompts and repositories are missing: the index {uncovered.sentence}")
        return summaries


def _details(run: RunInfo, verdict: str | None, summary: Summary) -> dict[str, Any]:
    return {
        "verdict": verdict,
        "latest_verdict": verdict or summary.verdict,
        "team": run.team or None,
        "repository": summary.repository,
        "workspace": summary.workspace,
        "prompt": summary.prompt,
        "models": list(summary.models),
    }
