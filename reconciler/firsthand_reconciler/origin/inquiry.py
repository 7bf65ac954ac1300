"""From all the evidence to an answer: choose the runs that belong to the history, then trace it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firsthand_proto.errors import FormatError
from firsthand_reconciler.origin.answer import Answer, Remark
from firsthand_reconciler.origin.behaviour import Lab
from firsthand_reconciler.origin.commitments import Account, Testimony
from firsthand_reconciler.origin.custody import Holdings, combine
from firsthand_reconciler.origin.history import History, Order, Ref, Version, listed
from firsthand_reconciler.origin.kinship import Family, Kin
from firsthand_reconciler.origin.query import Options, attribute
from firsthand_reconciler.origin.survey import Survey
from firsthand_reconciler.origin.tracing import Trace


@dataclass(frozen=True)
class Evidence:
    """The archives, the runs that the user named, and every other run that a search found versions in."""

    archived: Sequence[Version] = ()
    named: Sequence[Account] = ()
    found: Sequence[Account] = ()
    # Why the search may have missed a run.
    doubts: tuple[Remark, ...] = ()
    # Whether some evidence is a bundle from a ledger that is out of reach.
    unsearched: bool = False


def investigate(evidence: Evidence, label: str, lab: Lab, options: Options) -> tuple[Answer, History]:
    """The answer for the version that `label` names, and the history that it rests on."""
    if not evidence.archived and not evidence.named:
        evidence = _starting_from_target(evidence, label)
    if evidence.named:
        _require_versions(evidence)
    holdings = _Inquiry(evidence, label, lab, options).holdings()
    return attribute(holdings, holdings.history.find(label), lab, options), holdings.history


def _require_versions(evidence: Evidence) -> None:
    """Named runs with no version are a mistake, unless they have something to say about the archives."""
    told = Testimony.joined(account.testimony for account in evidence.named)
    gaps = [*told.gaps, *(limit for account in evidence.named for limit in account.limits)]
    if told.commitments or (evidence.archived and (told.adoptions or gaps)):
        return
    why = " ".join(gap.reason for gap in gaps)
    advice = "Record them with firsthand.Lineage, or run `firsthand origin import`."
    raise FormatError(f"Run {listed(evidence.named)} holds no versions. {why or advice}")


def _starting_from_target(evidence: Evidence, label: str) -> Evidence:
    """Takes the first run that holds the target as if it had been named."""
    versions = {ref: Version(ref, 0, None) for account in evidence.found for ref in account.held}
    if not versions:
        why = "".join(f" {doubt}" for doubt in evidence.doubts)
        raise FormatError(f"No versions were found in a ledger. Give --archive or --ledger.{why}")
    target = History(versions.values()).find(label).ref
    holders = sorted((run for run in evidence.found if target in run.held), key=lambda run: run.began)
    family = Family((), holders[:1], function="")
    if any(family.kin(other) in (Kin.NAMESAKE, Kin.UNCLEAR) for other in holders[1:]):
        raise FormatError(f"Several histories have {target}: runs {listed(holders)}. Name one with --ledger.")
    return replace(
        evidence, named=holders[:1], found=[run for run in evidence.found if run is not holders[0]]
    )


class _Inquiry:
    def __init__(self, evidence: Evidence, label: str, lab: Lab, options: Options) -> None:
        self._evidence = evidence
        self._label = label
        self._lab = lab
        self._options = options
        self._family = Family(evidence.archived, evidence.named, lab.function)

    def holdings(self) -> Holdings:
        left_out = self._admit_runs()
        evidence, accounts = self._evidence, self._family.accounts
        for account in accounts:
            account.refuse_if_tampered()
        found = accounts[len(evidence.named) :]
        holdings = self._combine(accounts, recover=self._options.recover)
        doubts = [*evidence.doubts, *(limit for account in found for limit in account.limits)]
        doubts += [doubt for account in left_out for doubt in self._doubts(account)]
        namesakes = [account for account in left_out if self._family.kin(account) is Kin.NAMESAKE]
        notes = [f"The search of the ledger added run {listed(found)}."] if found else []
        if namesakes:
            notes.append(f"Run {listed(namesakes)} uses the same names for other versions, and is left out.")
        return replace(
            holdings,
            gaps=(*holdings.gaps, *(limit for account in evidence.named for limit in account.limits)),
            notes=(*holdings.notes, *notes),
            basis=tuple(dict.fromkeys(sentence for account in accounts for sentence in account.basis)),
            doubts=tuple(doubts),
            unsearched=evidence.unsearched,
            unasked=frozenset(_held(found) - _held(evidence.named)),
        )

    def _admit_runs(self) -> list[Account]:
        """Admits the runs that belong, and returns the others."""
        rest = self._family.admit_parts(self._evidence.found)
        while source := next(filter(self._is_lone_source, rest), None):
            self._family.admit(source)
            rest = self._family.admit_parts(account for account in rest if account is not source)
        return rest

    def _is_lone_source(self, account: Account) -> bool:
        """One new agent's run is no history of its own, so behaviour alone can tie it to this one."""
        if len(account.agents) != 1 or self._family.kin(account) is not Kin.STRANGER:
            return False
        return not account.agents & self._family.agents and bool(self._sources_in(account))

    def _doubts(self, account: Account) -> Iterator[Remark]:
        """Why a run that is left out might have changed the answer."""
        kin, advice = self._family.kin(account), f"If it is of this history, add --ledger {account.run[:12]}."
        if account.tampering:
            yield Remark(None, "tampered", f"Run {account} is tampered with, and may hold other versions.")
        elif account.erased:
            yield Remark(None, "erased", f"Run {account} is erased, and may have held other versions.")
        elif account.testimony.gaps and kin is not Kin.NAMESAKE:
            yield account.testimony.gaps[0]
        elif kin is Kin.UNCLEAR:
            yield Remark(
                None, "other_run", f"Run {account} gives another account of these versions. {advice}"
            )
        elif kin is Kin.STRANGER and (sources := self._sources_in(account) or self._hidden_in(account)):
            reason = f"Run {account} holds {listed(sources)}, where the behaviour could be from. {advice}"
            yield Remark(None, "other_run", reason)

    def _sources_in(self, stranger: Account) -> list[Ref]:
        """Its versions that the trace would lead to, if the run were admitted."""
        if not stranger.versions_with(self._lab.function):
            return []
        survey, target, earlier = self._trial(stranger)
        self._lab.prepare(version.code for version in earlier if version.code is not None)
        if not survey.flagged(target) or not any(map(survey.flagged, earlier)):
            return []
        answer = Trace(survey, target, allow_printing=self._options.allow_printing).answer()
        reached = {*answer.candidates, *(hop.source for hop in answer.hops)}
        return [version.ref for version in earlier if version.ref in reached]

    def _hidden_in(self, stranger: Account) -> list[Ref]:
        """Its versions that are only digests, unless it and this history each stand as a population."""
        if all(commitment.version.code is not None for commitment in stranger.testimony.commitments):
            return []
        has_population = any(len(account.agents) > 1 for account in self._family.accounts)
        if has_population and len(stranger.agents) > 1 and not self._family.shares_code_with(stranger):
            return []
        _, _, earlier = self._trial(stranger)
        return [version.ref for version in earlier if version.code is None]

    def _trial(self, stranger: Account) -> tuple[Survey, Version, list[Version]]:
        """The history with the run in it, the target, and the run's versions that are not later."""
        history = self._combine([*self._family.accounts, stranger], recover=True).history
        target = history.find(self._label)
        theirs = (version for version in history.versions if version.ref in stranger.held)
        earlier = [version for version in theirs if history.order(version, target) is not Order.AFTER]
        return Survey(history, self._lab), target, earlier

    def _combine(self, accounts: Sequence[Account], *, recover: bool) -> Holdings:
        testimony = Testimony.joined(account.testimony for account in accounts)
        return combine(self._evidence.archived, testimony, self._lab.function, recover=recover)


def _held(accounts: Sequence[Account]) -> set[Ref]:
    return {ref for account in accounts for ref in account.held}
