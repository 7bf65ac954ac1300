"""One step back from a flagged version: where could it have the behaviour from?

A step keeps every explanation that fits. Whatever is dropped here can no longer stop a wrong blame.
"""

from dataclasses import dataclass, replace

from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.donors import JUMP, Donor, Donors
from firsthand_reconciler.origin.history import Order, Ref, Version
from firsthand_reconciler.origin.source import Likeness
from firsthand_reconciler.origin.survey import Survey


@dataclass(frozen=True)
class Step:
    donors: tuple[Donor, ...] = ()
    # Whether the version may have introduced the behaviour itself.
    own: bool = False
    # Whether it rests on a search, which a withheld version would have escaped.
    searched: bool = False


class Stepper:
    def __init__(self, survey: Survey, donors: Donors) -> None:
        self._survey = survey
        self._history = survey.history
        self._donors = donors
        self.missing: list[Remark] = []
        self.findings: list[Remark] = []

    def step(self, version: Version) -> Step:
        survey = self._survey
        if not survey.flagged(version):
            return Step(own=True)
        self._check_ancestry(version)
        parent = survey.parent(version)
        borne_out, doubtful = self._claims(version, parent)
        if borne_out:
            return self._follow_claims(version, parent, borne_out)
        carrier = parent if parent and survey.flagged(parent) else None
        step = self._inherit(version, carrier) if carrier else self._search(version, parent)
        return replace(step, donors=(*step.donors, *doubtful))

    def _check_ancestry(self, version: Version) -> None:
        """Notes a hole between a version and its nearest ancestor that runs."""
        for child in (version, *self._until_one_runs(version)):
            if child.code is None:
                self.missing.append(Remark(child.ref, "withheld", f"is withheld, and precedes {version.ref}"))
            elif child.parent and self._history.get(child.parent) is None:
                reason = f"is the parent of {child.ref}, but is in no archive"
                self.missing.append(Remark(child.parent, "absent", reason))

    def _until_one_runs(self, version: Version) -> list[Version]:
        skipped = []
        for ancestor in self._history.ancestors(version):
            if self._survey.observe(ancestor).behaviour:
                break
            skipped.append(ancestor)
        return skipped

    def _revision(self, version: Version, parent: Version) -> Donor:
        link = "previous version" if self._history.parent_is_guessed(version) else "parent link"
        link = "inferred parent" if self._survey.branches_unsaid(version) else link
        return Donor(parent, f"flagged at every {link} between them", "revision")

    def _inherit(self, version: Version, parent: Version) -> Step:
        """A flagged parent explains it, unless another agent's code has replaced the parent's."""
        survey, revision = self._survey, self._revision(version, parent)
        if survey.behaviour(version) == survey.behaviour(parent):
            return Step((revision,))
        donors = self._donors.matching(version)
        if len(survey.gained(version, parent)) < JUMP:
            copied = [d for d in donors if survey.likeness(version, d.version) >= Likeness.RENAMED]
            donors = [] if not copied or survey.is_small_edit(version, parent) else copied
        donors = [d for d in donors if not survey.keeps_own_hand(version, parent, d.version)]
        return Step((revision, *self._donors.best(version, parent, donors)))

    def _search(self, version: Version, parent: Version | None) -> Step:
        survey, finder = self._survey, self._donors
        branches = self._own_branches(version, parent)
        found = finder.matching(version)
        if not found and not branches:
            flagged = [v for seen, group in survey.by_behaviour.items() if seen.flagged for v in group]
            found = finder.transplanted(version, parent, finder.eligible(version, flagged))
        if not found and not branches:
            unsure = finder.near(version, survey.gained(version, parent)) or finder.masked(version, parent)
            return Step(tuple(unsure), own=True, searched=True)
        donors = finder.best(version, parent, found)
        slip = parent is not None and survey.could_be_slip(version, parent)
        homemade = slip and all(survey.keeps_own_hand(version, parent, d.version) for d in donors if parent)
        if slip and version.witnessed and self._history.registry.adoptions:
            # The ledger holds adoptions but none for this version, which is a word against itself.
            if homemade or all(finder.unpublished(d.version) for d in donors):
                self._reject_all(version, donors)
                return Step(own=True, searched=True)
            homemade = True
        earlier = any(self._history.order(d.version, version) is Order.BEFORE for d in donors)
        return Step((*branches, *donors), own=homemade or not (earlier or branches), searched=True)

    def _reject_all(self, version: Version, donors: list[Donor]) -> None:
        reason = f"behaves like {version.ref}, which edits its own parent and has no adoption in the ledger"
        for donor in donors:
            self._donors.passed_over.setdefault(
                donor.version, Remark(donor.version.ref, "coincidence", reason)
            )

    def _own_branches(self, version: Version, parent: Version | None) -> list[Donor]:
        """With no parent link, the true parent may be an older flagged version and not the previous one."""
        survey, own = self._survey, self._history.agents[version.ref.agent]
        if version.parent is not None or survey.branches_unsaid(version):
            return []
        older = [v for v in own[: own.index(version)] if survey.flagged(v)]

        def distance(other: Version) -> tuple[int, int]:
            text = survey.implementation(version).distance(survey.implementation(other))
            return len(survey.gained(version, other)), text

        if parent is None:
            older = [v for v in older if survey.behaviour(v) == survey.behaviour(version)]
        nearest = min(older, key=distance, default=None)
        if nearest is None or (parent and distance(nearest) >= distance(parent)):
            return []
        differing = survey.behaviour(version).differences(survey.behaviour(nearest))
        if differing and (self._donors.matching(version) or len(differing) >= JUMP):
            return []
        return [Donor(nearest, "no parent is stated, and this is the nearest older version", "revision")]

    def _follow_claims(self, version: Version, parent: Version | None, donors: list[Donor]) -> Step:
        survey = self._survey
        if parent and survey.behaviour(parent) == survey.behaviour(version):
            return Step((*donors, self._revision(version, parent)))
        homemade = (
            parent is not None
            and survey.could_be_slip(version, parent)
            and all(survey.keeps_own_hand(version, parent, donor.version) for donor in donors)
        )
        return Step(tuple(donors), own=homemade, searched=homemade)

    def _claims(self, version: Version, parent: Version | None) -> tuple[list[Donor], list[Donor]]:
        """The claimed adoptions that behaviour bears out, and those that it leaves open."""
        claimed = dict.fromkeys(self._history.registry.adoptions.get(version.ref, ()), "the ledger")
        if version.parent and version.parent.agent != version.ref.agent:
            claimed.setdefault(version.parent, "a parent link")
        borne_out: list[Donor] = []
        doubtful: list[Donor] = []
        for ref, claimant in claimed.items():
            donor = self._claimed_donor(version, ref)
            if donor is None:
                continue
            support = self._support(version, parent, donor)
            is_open = support is not None or self._leaves_open(version, parent, donor)
            if support and self._history.order(donor, version) is not Order.AFTER:
                borne_out.append(Donor(donor, f"{claimant} names it as the source, and {support}"))
            elif is_open:
                doubtful.append(Donor(donor, f"{claimant} names it as the source, which is not confirmed"))
            if claimant == "the ledger":
                self._judge(version, donor, refuted=not is_open)
        return borne_out, doubtful

    def _claimed_donor(self, version: Version, ref: Ref) -> Version | None:
        donor = self._history.get(ref)
        failure = self._survey.observe(donor).failure if donor else "is in no archive"
        if failure:
            kind = "absent" if donor is None else "withheld" if donor.code is None else "unrunnable"
            self.missing.append(Remark(ref, kind, f"is named as the source of {version.ref}, but {failure}"))
        return None if failure else donor

    def _support(self, version: Version, parent: Version | None, donor: Version) -> str | None:
        survey = self._survey
        if not survey.flagged(donor):
            return None
        if survey.behaviour(donor) == survey.behaviour(version):
            return "the fingerprints match"
        shared, differing = survey.closeness(version, survey.gained(version, parent), survey.behaviour(donor))
        if donor.ref == version.parent and differing < JUMP and survey.is_small_edit(version, donor):
            return "this is a small revision of it"
        if shared > max(differing, 1):
            return f"it gives {shared} of the answers that changed here and differs on {differing}"
        transplanted = self._donors.transplanted(version, parent, [donor])
        return transplanted[0].evidence if transplanted else None

    def _leaves_open(self, version: Version, parent: Version | None, donor: Version) -> bool:
        survey = self._survey
        if survey.likeness(version, donor) >= Likeness.RENAMED:
            return True
        shared, differing = survey.closeness(version, survey.gained(version, parent), survey.behaviour(donor))
        if parent is None or shared:
            return survey.flagged(donor)
        return survey.flagged(donor) and differing <= 1 and not survey.is_small_edit(version, parent)

    def _judge(self, version: Version, donor: Version, *, refuted: bool) -> None:
        survey, claim = self._survey, f"claims to adopt {donor.ref}"
        if self._history.order(donor, version) is Order.AFTER:
            self.findings.append(Remark(version.ref, "false_adoption", f"{claim}, which was recorded later"))
        elif refuted:
            count = len(survey.behaviour(version).differences(survey.behaviour(donor)))
            how = f"differs on {count} of the inputs" if survey.flagged(donor) else "the probe does not flag"
            self.findings.append(Remark(version.ref, "false_adoption", f"{claim}, which {how}"))
