"""Audits of many runs. One run that cannot be checked does not stop the rest."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from firsthand.auditing.auditor import Auditor
from firsthand.sdk.reading import RunInfo
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError
from firsthand_proto.text import format_time
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.result import Verdict

FLEET_FORMAT = 1
UNCHECKED = "unchecked"

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60
# A run is sealed and stamped just after it closes. A verdict filed sooner would say "incomplete" for ever.
_PASSING_GAPS = {"unsealed", "unstamped"}


@dataclass(frozen=True)
class Outcome:
    """What is kept of a run's audit, which is little enough for any number of runs."""

    run: RunInfo
    verdict: str
    sentence: str
    findings: Mapping[str, int] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()
    filed: bool = False

    def to_json(self) -> dict[str, Any]:
        return describe(self.run) | {
            "verdict": self.verdict,
            "filed": self.filed,
            "standing_verdict": standing_verdict(self.run),
            "sentence": self.sentence,
            "findings": dict(self.findings),
            "caveats": list(self.caveats),
        }


def describe(run: RunInfo) -> dict[str, Any]:
    """A run as the ledger lists it. Nothing here has been verified."""
    try:
        manifest = run.manifest
        facts = {"harness": manifest.harness or None, "labels": dict(manifest.labels)}
    except FormatError:
        facts = {"harness": None, "labels": {}}
    return {
        "run": run.id,
        "name": run.name or None,
        "opened": format_time(run.received_us),
        **facts,
        "closed": run.closed,
        **_closer(run),
        "erased": run.erased and not run.erasure_unfinished,
        "verdict": run.verdict or None,
        "filed": bool(run.verdict),
        "format": FLEET_FORMAT,
    }


def standing_verdict(run: RunInfo) -> str | None:
    """The filed verdict that no other can replace, since the evidence for it has been erased."""
    return run.verdict if run.erased and run.verdict else None


def audit_run(auditor: Auditor, run: RunInfo, file_if: Callable[[Report], bool] | None = None) -> Outcome:
    try:
        report = auditor.audit(run.id)
        filed = bool(file_if and run.closed and not standing_verdict(run) and file_if(report))
        if filed:
            auditor.file(report)
    except UnreachableError:
        raise
    except FirsthandError as error:
        return Outcome(run, UNCHECKED, str(error))
    except Exception as error:  # a run is an agent's writing, and must not be able to stop the others' audits
        return Outcome(run, UNCHECKED, f"internal error ({type(error).__name__}); audit this run by itself")
    audit = report.audit
    findings = Counter(str(finding.kind) for finding in audit.findings)
    sentence = audit.sentence
    if standing := standing_verdict(run):
        sentence = f"The verdict that was filed, {standing}, stands. {sentence}"
    return Outcome(run, audit.verdict.value, sentence, findings, tuple(_caveats(report)), filed)


def summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    harnesses: dict[str, Counter[str]] = {}
    findings: Counter[str] = Counter()
    for outcome in outcomes:
        harnesses.setdefault(describe(outcome.run)["harness"] or "other", Counter())[outcome.verdict] += 1
        findings.update(outcome.findings)
    return {
        "format": FLEET_FORMAT,
        "total": len(outcomes),
        "verdicts": {name: verdicts[name] for name in (*(verdict.value for verdict in Verdict), UNCHECKED)},
        "findings": dict(findings.most_common()),
        "harnesses": harnesses,
        "caveats": Counter(caveat for outcome in outcomes for caveat in outcome.caveats),
        "runs": [outcome.to_json() for outcome in outcomes],
    }


def watch(auditor: Auditor, filters: Mapping[str, Any], warn: Callable[[str], None]) -> Iterator[Outcome]:
    """Files a verdict on every closed run that has none, oldest first, for ever."""
    first_seen: dict[str, float] = {}
    not_before: dict[str, float] = {}
    reachable = True
    while True:
        try:
            for run in reversed(auditor.runs(closed=True, verdict="none", **filters)):
                now = time.monotonic()
                if now < not_before.get(run.id, now):
                    continue
                patient = now - first_seen.setdefault(run.id, now) < _RETRY_SECONDS
                outcome = audit_run(auditor, run, is_settled if patient else lambda _: True)
                if outcome.filed:
                    del first_seen[run.id]
                    not_before.pop(run.id, None)
                else:
                    not_before[run.id] = now + (_RETRY_SECONDS if outcome.verdict == UNCHECKED else 2)
                if outcome.filed or outcome.verdict == UNCHECKED:
                    yield outcome
            reachable = True
        except UnreachableError as error:
            if reachable:
                warn(f"{error} (still watching)")
            reachable = False
        time.sleep(_POLL_SECONDS)


def _closer(run: RunInfo) -> dict[str, Any]:
    with suppress(FormatError):
        if closing := run.closing:
            return {"closed_by": closing.closer, "closed_by_auditor": closing.closer != run.manifest.opener}
    return {"closed_by": None, "closed_by_auditor": False}


def is_settled(report: Report) -> bool:
    return bool(report.audit.findings) or not any(gap.kind in _PASSING_GAPS for gap in report.audit.gaps)


def _caveats(report: Report) -> Iterator[str]:
    basis = report.verification.basis
    if basis.stamp and not basis.stamp.independent:
        yield "time-stamped by the ledger's own local authority, which is not independent"
    if basis.closed and basis.closed.as_auditor:
        yield f"closed by the auditor {basis.closed.by}, not by its opener"
    if basis.one_holder:
        yield "one person holds all the keys"
    if not basis.anchors:
        yield "not held against any anchor"
