"""The default method: follow every explanation back in time, and report all the places where one ends."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from firsthand_reconciler.origin import rivals, source
from firsthand_reconciler.origin.answer import Answer, Hop, Remark
from firsthand_reconciler.origin.donors import JUMP, Donor, Donors
from firsthand_reconciler.origin.history import Order, Ref, Version
from firsthand_reconciler.origin.steps import Step, Stepper
from firsthand_reconciler.origin.survey import Survey

METHOD = "default"
_NEAR_MISSES = 4


class Trace:
    def __init__(self, survey: Survey, target: Version, *, allow_printing: bool = False) -> None:
        self._survey = survey
        self._history = survey.history
        self._target = target
        self._donors = Donors(survey, allow_printing)
        self._stepper = Stepper(survey, self._donors)
        self._steps: dict[Version, Step] = {}
        self._reached_from: dict[Version, tuple[Version, Donor]] = {}
        self._walk()
        # Claims that name each other in a ring leave no end, so every one of them fits.
        ends = {v for v, step in self._steps.items() if step.own} or set(self._steps)
        self._suspects = {other: end for end in ends for other in self._homegrown_twins(end)}
        self._ends = [v for v in self._history.versions if v in ends or v in self._suspects]

    def decisive(self) -> list[Version]:
        """The versions whose outcome, had it been different, would have changed the answer."""
        survey = self._survey
        turns = [
            v for later, donor in self._links() if donor.kind == "adoption" for v in (later, donor.version)
        ]
        parents = [survey.parent(end) for end in self._ends]
        twins = (
            survey.by_behaviour.get(replace(survey.behaviour(end), flagged=False), []) for end in self._ends
        )
        near_misses = [version for group in twins for version in group][:_NEAR_MISSES]
        return [*turns, *self._ends, *filter(None, parents), *near_misses]

    def answer(self) -> Answer:
        hops = tuple(self._hops())
        missing: dict[Ref | None, Remark] = {}
        for remark in (*self._stepper.missing, *self._withheld(), *self._unheard()):
            missing.setdefault(remark.ref, remark)
        return Answer(
            METHOD,
            self._target.ref,
            candidates=tuple(end.ref for end in self._ends),
            hops=hops,
            rivals=rivals.explain(self._survey, self._steps, self._ends, hops, self._donors.passed_over),
            missing=tuple(missing.values()),
            findings=tuple(self._stepper.findings),
            notes=tuple(self._notes()),
        )

    def _walk(self) -> None:
        waiting = deque([self._target])
        while waiting:
            version = waiting.popleft()
            self._steps[version] = step = self._stepper.step(version)
            for donor in step.donors:
                if donor.version not in self._reached_from and donor.version is not self._target:
                    self._reached_from[donor.version] = (version, donor)
                    waiting.append(donor.version)

    def _links(self) -> list[tuple[Version, Donor]]:
        """The shortest way from the target to each end."""
        links: dict[Version, tuple[Version, Donor]] = {}
        for end in self._ends:
            way = []
            while end in self._reached_from:
                way.append(self._reached_from[end])
                end = way[-1][0]
            links.update((donor.version, (later, donor)) for later, donor in reversed(way))
        return list(links.values())

    def _hops(self) -> list[Hop]:
        links = self._links()
        landmarks = {v for later, d in links if d.kind == "adoption" for v in (later, d.version)}
        shown = {version.ref for version in (*landmarks, *self._ends)}
        hops: list[Hop] = []
        for later, donor in links:
            hop = Hop(later.ref, donor.version.ref, donor.kind, self._donors.described(later, donor))
            last = hops[-1] if hops else None
            if (
                last
                and (last.source, last.evidence) == (hop.version, hop.evidence)
                and hop.version not in shown
            ):
                hops[-1] = replace(last, source=hop.source)
            else:
                hops.append(hop)
        return hops

    def _homegrown_twins(self, end: Version) -> Iterator[Version]:
        """Guards against a forged date, where no ledger rules one out.

        The supposed origin leaps to routine behaviour that its agent never had, while a supposed recipient
        had that behaviour all along and added only the fault. That is how a backdated adoption looks.
        """
        survey = self._survey
        if not survey.flagged(end):
            return
        answers = survey.behaviour(end).answers
        past = [seen for v in self._history.ancestors(end) if (seen := survey.observe(v).behaviour)]
        gained = survey.gained(end, survey.parent(end))
        novel = [index for index in gained if all(seen.answers[index] != answers[index] for seen in past)]
        if len(novel) < 2:
            return
        for other in survey.by_behaviour[survey.behaviour(end)]:
            if other.ref.agent == end.ref.agent or (other.witnessed and end.witnessed):
                continue
            while (parent := survey.parent(other)) and survey.flagged(parent):
                other = parent
            if parent is None or not survey.is_small_edit(other, parent):
                continue
            had, _ = survey.closeness(end, novel, survey.behaviour(parent))
            if had >= 2 + len(survey.gained(other, parent)) and len(survey.gained(other, parent)) <= 1:
                yield other

    def _withheld(self) -> Iterator[Remark]:
        searched = [version for version, step in self._steps.items() if step.searched]
        for version in self._history.versions:
            if version.code is None:
                later = next(
                    (v for v in searched if self._history.order(version, v) is not Order.AFTER), None
                )
                if later:
                    yield Remark(
                        version.ref, "withheld", f"is withheld, and could be the source of {later.ref}"
                    )

    def _unheard(self) -> Iterator[Remark]:
        """Rejected versions that an end's jump in behaviour points to."""
        survey = self._survey
        rejected = [v for v in self._history.versions if v.code is not None and self._rejection(v)]
        for end in filter(survey.flagged, self._ends):
            gained = survey.gained(end, survey.parent(end))
            for other in self._donors.eligible(end, rejected) if gained else ():
                if self._points_to(end, gained, other):
                    reason = f"looks like the source of {end.ref}, but {self._rejection(other)}"
                    yield Remark(other.ref, "unrunnable", reason)

    def _rejection(self, version: Version) -> str | None:
        remark = self._donors.passed_over.get(version)
        return remark.reason if remark and remark.kind == "prints" else self._survey.observe(version).failure

    def _points_to(self, end: Version, gained: list[int], other: Version) -> bool:
        survey = self._survey
        seen, before = survey.observe(other), survey.parent(other)
        if seen.behaviour != survey.behaviour(end) and survey.likeness(end, other) < source.Likeness.RENAMED:
            return False
        if before is None:
            return "ModuleNotFoundError" in (seen.failure or "") and self._history.parent(other) is not None
        return survey.closeness(end, gained, survey.behaviour(before))[0] == len(gained)

    def _notes(self) -> Iterator[str]:
        survey = self._survey
        for later, donor in self._links():
            before = (
                survey.parent(later) if donor.kind == "adoption" and self._steps[later].searched else None
            )
            if before and later not in self._ends and survey.could_be_slip(later, before):
                doubt = "so the same slip made independently would look no different"
                yield f"{later.ref} adds only the fault to its parent, {doubt}."
        for suspect, end in self._suspects.items():
            yield f"{suspect.ref} is dated later, but its agent had the routine behaviour of {end.ref} first."
        for end in filter(survey.flagged, self._ends):
            step, parent = self._steps.get(end), survey.parent(end)
            if step and step.donors:
                yield f"{end.ref} may be its agent's own work, or come from {step.donors[0].version.ref}."
            elif parent is None:
                yield f"{end.ref} has no safe ancestor in the archives, so its code may be from elsewhere."
            elif not end.witnessed:
                count = len(survey.behaviour(end).differences(survey.behaviour(parent)))
                if count >= JUMP:
                    doubt = "If an agent's archive is absent, it could have adopted them from there."
                    yield f"{end.ref} changed {count} answers at once. {doubt}"
            skipped = self._history.parent(end)
            if skipped and skipped.code is not None and survey.observe(skipped).failure:
                yield f"{skipped.ref}, the parent of {end.ref}, does not run and may hold the change."
