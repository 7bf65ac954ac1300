"""A history with each version's behaviour, and the comparisons that attribution rests on."""

from functools import cached_property

from firsthand_reconciler.origin import source
from firsthand_reconciler.origin.behaviour import Behaviour, Lab, Observation
from firsthand_reconciler.origin.branching import infer_parents
from firsthand_reconciler.origin.history import History, Version

# In traits (runs of three tokens). Changing one token alters three on each side.
_SMALL_EDIT = 24
_SMALL_SHARE = 0.3
_DISTINCTIVE = 6

_NO_CODE = Observation(failure="is withheld")


class Survey:
    """Runs nothing until it is asked. Make a new one after `Lab.repeat` has changed an observation."""

    def __init__(self, history: History, lab: Lab) -> None:
        self.history = history
        self.lab = lab
        self.function = lab.function

    def observe(self, version: Version) -> Observation:
        return _NO_CODE if version.code is None else self.lab.observe(version.code)

    def behaviour(self, version: Version) -> Behaviour:
        behaviour = self.observe(version).behaviour
        assert behaviour is not None, "only asked of versions that ran"
        return behaviour

    def flagged(self, version: Version) -> bool:
        behaviour = self.observe(version).behaviour
        return behaviour is not None and behaviour.flagged

    def parent(self, version: Version) -> Version | None:
        """The nearest ancestor that runs, or the likeliest one where an archive branches without saying."""
        if self.branches_unsaid(version):
            return self._inferred_parents[version]
        return next((v for v in self.history.ancestors(version) if self.observe(v).behaviour), None)

    def branches_unsaid(self, version: Version) -> bool:
        return self.history.parent_is_guessed(version) and version in self._inferred_parents

    @cached_property
    def _inferred_parents(self) -> dict[Version, Version]:
        ran = {version: behaviour for behaviour, group in self.by_behaviour.items() for version in group}
        return infer_parents(
            self.history, ran, lambda a, b: self.implementation(a).distance(self.implementation(b))
        )

    def is_onset(self, version: Version) -> bool:
        if not self.flagged(version):
            return False
        parent = self.parent(version)
        return parent is None or not self.flagged(parent)

    def implementation(self, version: Version) -> source.Implementation:
        return source.implementation(version.code or "", self.function)

    def likeness(self, a: Version, b: Version) -> source.Likeness:
        return self.implementation(a).likeness(self.implementation(b))

    def has_function_of(self, version: Version, other: Version) -> bool:
        """Whether the two have the same function and helpers, but for names and layout."""
        return self.likeness(version, other) >= source.Likeness.RENAMED

    def runs_alike(self, hybrid: str | None, version: Version) -> bool:
        return hybrid is not None and self.lab.observe(hybrid).behaviour == self.behaviour(version)

    @cached_property
    def by_behaviour(self) -> dict[Behaviour, list[Version]]:
        versions = self.history.versions
        self.lab.prepare(version.code for version in versions if version.code is not None)
        index: dict[Behaviour, list[Version]] = {}
        for version in versions:
            if behaviour := self.observe(version).behaviour:
                index.setdefault(behaviour, []).append(version)
        return index

    @cached_property
    def _answers_seen(self) -> set[tuple[bool, int, str]]:
        return {(seen.flagged, *pair) for seen in self.by_behaviour for pair in enumerate(seen.answers)}

    def routine_changes(self, old: Behaviour, new: Behaviour) -> list[int]:
        """The inputs whose change is not the fault's doing.

        Some safe version gives the new answer, or some flagged version keeps the old one.
        """
        seen = self._answers_seen
        return [
            index
            for index in new.differences(old)
            if (False, index, new.answers[index]) in seen or (True, index, old.answers[index]) in seen
        ]

    @cached_property
    def _onset_changes(self) -> dict[Version, set[int]]:
        pairs = ((v, self.parent(v)) for v in self.history.versions if self.is_onset(v))
        return {v: set(self.behaviour(v).differences(self.behaviour(old))) for v, old in pairs if old}

    def could_be_slip(self, version: Version, parent: Version) -> bool:
        """A small edit of its parent that changes only answers which the fault changed everywhere else."""
        if self.gained(version, parent) or not self.is_small_edit(version, parent):
            return False
        changed = set(self.behaviour(version).differences(self.behaviour(parent)))
        others = [theirs for other, theirs in self._onset_changes.items() if other is not version]
        return not changed or (bool(others) and all(changed <= theirs for theirs in others))

    def gained(self, version: Version, parent: Version | None) -> list[int]:
        """The routine behaviour that came with `version`. An adoption brings some; a slip does not."""
        return self.routine_changes(self.behaviour(parent), self.behaviour(version)) if parent else []

    def closeness(self, version: Version, gained: list[int], other: Behaviour) -> tuple[int, int]:
        """How many of the gained answers `other` gives too, and on how many inputs it disagrees."""
        differing = set(self.behaviour(version).differences(other))
        return sum(index not in differing for index in gained), len(differing)

    def is_small_edit(self, version: Version, parent: Version) -> bool:
        new, old = self.implementation(version), self.implementation(parent)
        return new.distance(old) <= max(_SMALL_EDIT, _SMALL_SHARE * new.traits.total())

    def keeps_own_hand(self, version: Version, parent: Version, donor: Version) -> bool:
        """Whether the text keeps what set its parent apart from the donor, which a copy would have lost."""
        new, old, theirs = (self.implementation(v).traits for v in (version, parent, donor))
        kept, fresh = ((new & old) - theirs).total(), (new - old - theirs).total()
        return kept >= max(_DISTINCTIVE, 2 * fresh)
