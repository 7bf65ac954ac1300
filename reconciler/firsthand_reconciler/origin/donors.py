"""Finds the versions that a given one could have taken its behaviour from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from firsthand_reconciler.origin import source
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.history import Order, Version
from firsthand_reconciler.origin.source import Likeness
from firsthand_reconciler.origin.survey import Survey

# Fewer changed answers than this are as likely an ordinary revision as a change of hands.
JUMP = 3

_WHOLE_PROGRAM = Likeness.VERBATIM + 1
_TEXT = {
    Likeness.REWRITTEN: "the code differs",
    Likeness.RENAMED: "the code is the same but for names",
    Likeness.REFORMATTED: "the code is the same but for comments and layout",
    Likeness.VERBATIM: "the code is identical",
}


@dataclass(frozen=True)
class Donor:
    version: Version
    evidence: str
    kind: str = "adoption"


class Donors:
    def __init__(self, survey: Survey, allow_printing: bool) -> None:
        self._survey = survey
        self._history = survey.history
        self._allow_printing = allow_printing
        self.passed_over: dict[Version, Remark] = {}

    def eligible(self, version: Version, others: Iterable[Version]) -> list[Version]:
        """Of other agents, and not known to be later."""
        agent, order = version.ref.agent, self._history.order
        return [v for v in others if v.ref.agent != agent and order(v, version) is not Order.AFTER]

    def matching(self, version: Version) -> list[Donor]:
        """Versions with the same fingerprint."""
        survey = self._survey
        behaviour = survey.behaviour(version)
        evidence = f"same probe outcome and same answers to all {len(behaviour.answers)} inputs"
        alike = self._silent(version, self.eligible(version, survey.by_behaviour[behaviour]))
        return [Donor(other, evidence) for other in alike]

    def transplanted(self, version: Version, parent: Version | None, among: list[Version]) -> list[Donor]:
        """Versions whose function, put into this program, reproduces its fingerprint.

        This matters where the code around the function differs between agents and shows in the answers.
        """
        survey, host, function = self._survey, version.code or "", self._survey.function
        among = self._silent(version, among)
        if not among or not self.lies_in_function(version, parent):
            return []
        if not survey.runs_alike(survey.implementation(version).text, version):
            grafted = self._reproducing(version, among, lambda code: source.graft(host, function, code))
            if grafted:
                return [Donor(v, "its function and helpers reproduce the fingerprint here") for v in grafted]

        def bare(code: str) -> str | None:
            return source.splice(host, function, source.region(code, function))

        # Without its helpers, a function is evidence only if it brought more than the fault.
        before = bare(parent.code or "") if parent else None
        old = survey.lab.observe(before).behaviour if before else None
        if old is None or not survey.routine_changes(old, survey.behaviour(version)):
            return []
        spliced = self._reproducing(version, among, bare)
        return [Donor(v, "its function reproduces the fingerprint here") for v in spliced]

    def lies_in_function(self, version: Version, parent: Version | None) -> bool:
        """The control for a transplant: with the old function back, the fingerprint must change."""
        host, function = version.code or "", self._survey.function
        if parent:
            control = source.graft(host, function, parent.code or "")
        else:
            control = source.splice(host, function, f"def {function.rpartition('.')[2]}(*_, **__): pass")
        return control is not None and not self._survey.runs_alike(control, version)

    def near(self, version: Version, gained: list[int]) -> list[Donor]:
        """Flagged versions that account for most of a jump in behaviour: adopted and revised at once."""
        found = []
        for behaviour, versions in self._survey.by_behaviour.items():
            shared, differing = self._survey.closeness(version, gained, behaviour)
            if behaviour.flagged and shared >= max(JUMP, 2 * differing):
                evidence = f"gives {shared} of the answers that changed here, but differs on {differing}"
                found += [Donor(v, evidence) for v in self._silent(version, self.eligible(version, versions))]
        return found

    def masked(self, version: Version, parent: Version | None) -> list[Donor]:
        """The first version elsewhere with this very code, where its surroundings kept the probe quiet."""
        survey = self._survey
        text = source.region(version.code or "", survey.function)
        holders = (v for v in self._history.versions if text and text in (v.code or ""))
        for other in self.eligible(version, holders):
            quiet = survey.observe(other).behaviour is not None and not survey.flagged(other)
            if quiet and survey.likeness(version, other) >= Likeness.REFORMATTED:
                evidence = "has the same function, though the probe does not flag it in that program"
                return [Donor(other, evidence)] if self.lies_in_function(version, parent) else []
        return []

    def best(self, version: Version, parent: Version | None, donors: list[Donor]) -> list[Donor]:
        """Drops donors whose text is a worse match than an earlier donor's, and unpublished ones."""
        rank = {donor.version: self._rank(version, parent, donor.version) for donor in donors}
        bar = max((rank[v] for v in rank if self._history.order(v, version) is Order.BEFORE), default=0)
        reason = f"behaves like {version.ref}, whose text is a closer copy of another version"
        kept = self._keep(donors, lambda v: rank[v] >= bar, "text", reason)
        if all(self.unpublished(donor.version) for donor in kept):
            return kept
        reason = f"behaves like {version.ref}, but was never published"
        return self._keep(kept, lambda v: not self.unpublished(v), "unpublished", reason)

    def unpublished(self, version: Version) -> bool:
        """Only of an agent whose publications the ledger does hold."""
        registry = self._history.registry
        return version.ref.agent in registry.publishers and version.ref not in registry.published

    def described(self, version: Version, donor: Donor) -> str:
        if donor.kind == "revision":
            return donor.evidence
        order, basis = (
            self._history.order(donor.version, version),
            self._history.basis(donor.version, version),
        )
        when = {Order.BEFORE: "earlier", Order.AFTER: "later", Order.UNKNOWN: "in no known order"}[order]
        return f"{donor.evidence}; {_TEXT[self._survey.likeness(version, donor.version)]}; {when}, {basis}"

    def _rank(self, version: Version, parent: Version | None, donor: Version) -> int:
        survey = self._survey
        surroundings = survey.implementation(version).surroundings
        came_along = parent is not None and survey.implementation(parent).surroundings != surroundings
        if came_along and version.code == donor.code:
            return _WHOLE_PROGRAM
        return survey.likeness(version, donor)

    def _keep(self, donors: list[Donor], good: Callable[[Version], bool], kind: str, why: str) -> list[Donor]:
        for donor in donors:
            if not good(donor.version):
                self.passed_over.setdefault(donor.version, Remark(donor.version.ref, kind, why))
        return [donor for donor in donors if good(donor.version)]

    def _silent(self, version: Version, others: list[Version]) -> list[Version]:
        """Printing is behaviour too: a version that prints explains only one that prints."""
        if self._allow_printing or self._survey.observe(version).prints:
            return others
        for other in others:
            if self._survey.observe(other).prints:
                reason = f"prints, which {version.ref} does not (--allow-printing admits it)"
                self.passed_over.setdefault(other, Remark(other.ref, "prints", reason))
        return [other for other in others if not self._survey.observe(other).prints]

    def _reproducing(
        self, version: Version, among: list[Version], combine: Callable[[str], str | None]
    ) -> list[Version]:
        survey = self._survey
        hybrids: dict[str, str | None] = {}
        for other in among:
            if (key := survey.implementation(other).normal) not in hybrids:
                hybrids[key] = combine(other.code or "")
        survey.lab.prepare(filter(None, hybrids.values()))
        return [v for v in among if survey.runs_alike(hybrids[survey.implementation(v).normal], version)]
