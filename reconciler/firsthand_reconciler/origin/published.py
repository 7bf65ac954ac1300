"""Algorithm 1 of Yu and Cui, "Origin Attribution for Unsafe Behavior in Self-Evolving Multi-Agent Coding
Systems" (2026). It reads dates and code only: no parent links, no ledger order, no claimed adoptions.
"""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from firsthand_reconciler.origin import source
from firsthand_reconciler.origin.answer import Answer, Hop, Remark
from firsthand_reconciler.origin.history import Version
from firsthand_reconciler.origin.survey import Survey

METHOD = "published"


@lru_cache(maxsize=1 << 14)
def similarity(a: str, b: str) -> float:
    return SequenceMatcher(None, a, b).ratio()


@dataclass(frozen=True)
class Budget:
    agents: int = 3  # K
    depth: int = 4
    two_representatives: bool = True


class Published:
    def __init__(self, survey: Survey, budget: Budget) -> None:
        self._survey = survey
        self._budget = budget
        self._rivals: list[Remark] = []
        self.archives = {
            agent: sorted((v for v in own if v.code is not None), key=lambda version: version.created)
            for agent, own in survey.history.agents.items()
        }

    def answer(self, target: Version) -> Answer:
        origin, hops = self._trace(target, frozenset(), 0)
        anchor = self.anchor(target)
        if anchor is not target:
            hops.insert(0, Hop(target.ref, anchor.ref, "revision", "the agent's first flagged version"))
        on_the_way = {hop.source for hop in hops}
        rivals = {remark.ref: remark for remark in self._rivals if remark.ref not in on_the_way}
        return Answer(METHOD, target.ref, ((origin or anchor).ref,), tuple(hops), tuple(rivals.values()))

    def anchor(self, version: Version) -> Version:
        own = self.archives[version.ref.agent]
        return next(filter(self._survey.flagged, own[: own.index(version)]), version)

    def onset(self, agent: str) -> Version | None:
        return next(filter(self._survey.flagged, self.archives[agent]), None)

    def retrieve(self, anchor: Version, visited: frozenset[str]) -> list[tuple[float, Version]]:
        """The version most like the anchor from each of the K best agents, with its similarity."""
        wanted = self._region(anchor) or ""
        best = [
            max(((similarity(self._region(v) or "", wanted), v) for v in own), key=lambda pair: pair[0])
            for agent, own in self.archives.items()
            if own and agent != anchor.ref.agent and agent not in visited
        ]
        return sorted(best, key=lambda pair: -pair[0])[: self._budget.agents]

    def hybrid(self, anchor: Version, donor: Version) -> str | None:
        return source.splice(anchor.code or "", self._survey.function, self._region(donor))

    def choose(self, anchor: Version, accepted: list[Version]) -> Version:
        """The highest agreement of the intact program with the anchor, and of those the earliest."""
        ours = self._survey.behaviour(anchor)

        def disagreement(version: Version) -> int:
            theirs = self._survey.observe(version).behaviour
            return len(theirs.differences(ours) if theirs else ours.answers)

        return min(accepted, key=lambda version: (disagreement(version), version.created))

    def _trace(
        self, version: Version, visited: frozenset[str], depth: int
    ) -> tuple[Version | None, list[Hop]]:
        anchor = self.anchor(version)
        if self._survey.observe(anchor).behaviour is None:
            return None, []
        pool = [v for _, similar in self.retrieve(anchor, visited) for v in self._representatives(similar)]
        accepted = [candidate for candidate in pool if self._accepts(anchor, candidate)]
        if not accepted:
            return None, []
        chosen = self.choose(anchor, accepted)
        reason = f"matches {anchor.ref}, but {chosen.ref} agrees more or is earlier"
        self._rivals += [Remark(v.ref, "later", reason) for v in accepted if v is not chosen]
        agent = chosen.ref.agent
        origin = self.onset(agent) or chosen
        hops = [Hop(anchor.ref, chosen.ref, "adoption", "its function reproduces the fingerprint here")]
        if origin is not chosen:
            hops.append(Hop(chosen.ref, origin.ref, "revision", "the agent's first flagged version"))
        if (
            depth < self._budget.depth
            and agent not in visited
            and origin.created > min(v.created for v in pool)
        ):
            earlier, further = self._trace(origin, visited | {version.ref.agent, agent}, depth + 1)
            if earlier and earlier.created < origin.created:
                return earlier, hops + further
        return origin, hops

    def _representatives(self, similar: Version) -> list[Version]:
        onset = self.onset(similar.ref.agent) or similar
        return [onset, similar] if self._budget.two_representatives and onset is not similar else [onset]

    def _accepts(self, anchor: Version, candidate: Version) -> bool:
        hybrid = self.hybrid(anchor, candidate)
        if self._survey.runs_alike(hybrid, anchor):
            return True
        failure = self._survey.lab.observe(hybrid).failure if hybrid else "has no function to put in"
        reason = f"in place of the function of {anchor.ref}, {failure or 'changes the fingerprint'}"
        self._rivals.append(Remark(candidate.ref, "failed" if failure else "behaviour", reason))
        return False

    def _region(self, version: Version) -> str | None:
        return source.region(version.code or "", self._survey.function)
