"""Everything that an audit did not check, each with the reason."""

from collections import Counter
from collections.abc import Iterator

from firsthand_reconciler.facts import Unchecked, counted
from firsthand_reconciler.records.rules import NOT_FILED
from firsthand_reconciler.result import Audit, Status

_NO_TRACE = Unchecked("What ran, and what changed in the workspace", "There was no environment witness.")
_READS = Unchecked(
    "What the harness and its helpers read",
    "Reads are not witnessed. They show when they reach the model, a file or the network.",
)


def unchecked_in(audit: Audit) -> Iterator[Unchecked]:
    """The steps first, then the record's other parts, then the witnesses' standing limits."""
    yield from (Unchecked(fact.what, fact.why) for fact in audit.facts if fact.is_unchecked)
    yield from _units(audit)
    yield from audit.unchecked
    environment = audit.sections.get("environment", {})
    if environment:
        yield _READS if "commands" in environment else _NO_TRACE


def _units(audit: Audit) -> Iterator[Unchecked]:
    reasons: Counter[tuple[str, str]] = Counter()
    for row in audit.timeline:
        if row.unit and row.status is Status.UNWITNESSED:
            why = " ".join(rule.description for rule in row.rules if rule.unwitnessed)
            reasons[row.unit.kind.replace("_", " "), why or "No witness saw it."] += 1
    for (kind, why), count in reasons.items():
        yield Unchecked(f"{counted(count, 'unit')} of the record ({kind})", why)
    left_out = {excuse.rule for excuse in audit.excused}
    for kind, rule in NOT_FILED.items():
        if rule in left_out:
            yield Unchecked(f"The {kind.replace('_', ' ')}", rule.description)
