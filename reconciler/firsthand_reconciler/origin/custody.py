"""Sets the archives that were handed in against what the ledger holds, and makes one history of them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firsthand_proto.text import format_time
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.commitments import Commitment, Testimony
from firsthand_reconciler.origin.history import History, Ref, Registry, Version, digest, listed

# Two statements of one date may differ by rounding; a recorder may run a little behind its agent.
_SAME_DATE_SECONDS = 1.0
_PROMPT_SECONDS = 60.0


@dataclass(frozen=True)
class Holdings:
    """One history, with what is known to be wrong with it or lacking from it."""

    history: History
    findings: tuple[Remark, ...] = ()
    gaps: tuple[Remark, ...] = ()
    notes: tuple[str, ...] = ()
    basis: tuple[str, ...] = ()
    # Versions that a publication or an adoption names, but that nothing holds.
    absent: tuple[Remark, ...] = ()
    # Why the ledger may have more of the history than this.
    doubts: tuple[Remark, ...] = ()
    # Whether some evidence is a bundle from a ledger that is out of reach.
    unsearched: bool = False
    # Versions that only a search brought in. Nobody said that the archives would hold them.
    unasked: frozenset[Ref] = frozenset()


def combine(
    archived: Sequence[Version], testimony: Testimony, function: str, *, recover: bool = False
) -> Holdings:
    """A committed version that the archives lack is withheld, unless `recover` takes the ledger's copy."""
    handed_in = {version.ref: version for version in archived}
    findings: list[Remark] = []
    versions = []
    for commitment in _first_commitments(testimony.commitments, findings):
        copy = handed_in.pop(commitment.version.ref, None)
        versions.append(_merge(commitment, copy, findings, use_ledger=recover or not archived))
    adoptions: dict[Ref, tuple[Ref, ...]] = {}
    for adoption in testimony.adoptions:
        if adoption.function in (None, function, function.partition(".")[0]):
            adoptions[adoption.version] = (*adoptions.get(adoption.version, ()), adoption.source)
    history = History([*versions, *handed_in.values()], Registry(adoptions, frozenset(testimony.published)))
    judged = {finding.ref for finding in findings}
    findings += [finding for finding in _out_of_order(history) if finding.ref not in judged]
    notes = [f"The ledger has no commitment to {listed(handed_in)}."] if handed_in and versions else []
    absent = _absent(history, testimony)
    return Holdings(history, tuple(findings), tuple(testimony.gaps), tuple(notes), absent=absent)


def same_date(a: float, b: float) -> bool:
    """Whether two dates differ by no more than rounding."""
    return abs(a - b) <= _SAME_DATE_SECONDS


def _absent(history: History, testimony: Testimony) -> tuple[Remark, ...]:
    named = dict.fromkeys(sorted(testimony.published, key=str), "was published")
    for adoption in testimony.adoptions:
        named[adoption.version] = f"adopted {adoption.source}"
        named[adoption.source] = f"is named as the source of {adoption.version}"
    return tuple(
        Remark(ref, "absent", f"{how}, but is in no archive and no run")
        for ref, how in named.items()
        if history.get(ref) is None
    )


def _first_commitments(commitments: list[Commitment], findings: list[Remark]) -> list[Commitment]:
    first: dict[Ref, Commitment] = {}
    for commitment in sorted(commitments, key=lambda c: c.received):
        ref = commitment.version.ref
        known = first.setdefault(ref, commitment)
        if known.sha256 != commitment.sha256:
            findings.append(Remark(ref, "altered", "was committed again with other code; the first is used"))
        elif known.version.code is None:
            first[ref] = replace(known, version=replace(known.version, code=commitment.version.code))
    return list(first.values())


def _merge(
    commitment: Commitment, copy: Version | None, findings: list[Remark], *, use_ledger: bool
) -> Version:
    version, ref = commitment.version, commitment.version.ref
    if version.code is not None and digest(version.code) != commitment.sha256:
        findings.append(Remark(ref, "altered", "has code in the ledger that differs from its commitment"))
        version = replace(version, code=None)
    if copy is None:
        if version.code is not None and use_ledger:
            return version
        reason = "was committed to the ledger, but is withheld"
        hint = "" if version.code is None else " (--recover uses the ledger's copy)"
        findings.append(Remark(ref, "withheld", reason + hint))
        return replace(version, code=None)
    if commits_to(commitment, copy.code or ""):
        version = replace(version, code=copy.code)
    else:
        findings.append(Remark(ref, "altered", "has code in the archive that differs from its commitment"))
    if not commitment.dated:
        version = replace(version, created=copy.created)
    elif not same_date(copy.created, version.created):
        findings.append(_misdated(copy, version.created, f"it was committed as {_date(version.created)}"))
    if version.parent and copy.parent and copy.parent != version.parent:
        findings.append(
            Remark(ref, "altered", f"names {copy.parent} as parent, but committed to {version.parent}")
        )
    if version.states_parent or not version.witnessed:
        return version
    return replace(version, parent=copy.parent, states_parent=copy.states_parent)


def commits_to(commitment: Commitment, code: str) -> bool:
    """Python reads every kind of line end alike, so a file that passed through Windows is the same code."""
    unix = code.replace("\r\n", "\n")
    return commitment.sha256 in map(digest, (code, unix, unix.replace("\n", "\r\n")))


def _date(seconds: float) -> str:
    return format_time(round(seconds * 1e6))


def _misdated(version: Version, against: float, because: str) -> Remark:
    kind = "backdated" if version.created < against else "postdated"
    return Remark(version.ref, kind, f"is {kind}: its date is {_date(version.created)}, but {because}")


def _out_of_order(history: History) -> Iterator[Remark]:
    """Versions whose date contradicts their place among the versions whose dates can be believed."""
    recorded = [version for version in history.versions if version.witnessed]
    prompt = [v for v in recorded if v.entry and abs(v.created - v.entry.received) <= _PROMPT_SECONDS]
    # Agents that count ticks have no date near the ledger's, so there the largest consistent set is believed.
    believed = set(prompt or _longest_in_order(recorded))

    # The latest date so far, and the earliest still to come.
    for versions, side, sign in ((recorded, "after", 1), (recorded[::-1], "before", -1)):
        bound = None
        for version in versions:
            contradicts = bound is not None and sign * version.created < sign * bound.created
            if version in believed and not contradicts:
                bound = version
            elif bound and contradicts and version not in believed:
                because = f"the ledger has it {side} {bound.ref}, dated {_date(bound.created)}"
                yield _misdated(version, bound.created, because)


def _longest_in_order(versions: list[Version]) -> list[Version]:
    """Built from the back, so that of two versions that contradict, the later recorded is doubted."""
    tails: list[Version] = []
    following: dict[Version, Version | None] = {}
    for version in reversed(versions):
        place = bisect_right(tails, -version.created, key=lambda tail: -tail.created)
        following[version] = tails[place - 1] if place else None
        tails[place : place + 1] = [version]
    chain = tails[-1:]
    while chain and (after := following[chain[-1]]):
        chain.append(after)
    return chain
