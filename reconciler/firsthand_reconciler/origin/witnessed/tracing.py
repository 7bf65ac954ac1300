"""A whole query on a file: from its present content back to where the behaviour began, or the evidence ends."""

from collections.abc import Callable
from dataclasses import replace

from firsthand_reconciler.lines.changes import Maker
from firsthand_reconciler.origin import showing
from firsthand_reconciler.origin.answer import Cost, Hop, Remark
from firsthand_reconciler.origin.behaviour import Lab
from firsthand_reconciler.origin.picture import Dot
from firsthand_reconciler.origin.query import require_flagged
from firsthand_reconciler.origin.witnessed.answer import METHOD, FileAnswer, Site
from firsthand_reconciler.origin.witnessed.authorship import Authorship
from firsthand_reconciler.origin.witnessed.descent import Descent
from firsthand_reconciler.origin.witnessed.probing import Code, Prober
from firsthand_reconciler.origin.witnessed.states import Explanation, Histories, Lost, State, Written
from firsthand_reconciler.secrets import Secrets

_SAME_CONTENT = "the content is the same"


class FileTrace:
    """Follows every explanation that fits. `shown` gives a path as the user would write it."""

    def __init__(self, histories: Histories, lab: Lab, secrets: Secrets, shown: Callable[[str], str]) -> None:
        self._histories, self._lab, self._secrets = histories, lab, secrets
        self._shown: Callable[[str], str] = lambda path: secrets.mask(shown(path))
        self._prober = Prober(lab)
        self._descent = Descent(histories, self._prober)
        self._explained: dict[Site, Explanation] = {}
        self._hops: list[Hop] = []

    def answer(self, path: str, text: str, now_us: int) -> FileAnswer:
        """Raises FirsthandError if `text`, which the file holds now, does not have the behaviour."""
        lab = self._lab
        lab.inputs  # noqa: B018  A broken probe must not pass for a broken candidate.
        state = State(path, now_us, Code(text, lab.function, text))
        if lab.repeat([text], processes=4, rounds=3):
            target = self._site(state, [])
            self._explained[target] = []
            return FileAnswer(METHOD, target, flaky=(target,))
        require_flagged(lab.observe(text), self._shown(path))
        target = self._walk(state)
        answer = self._conclude(target)
        if lab.repeat(self._prober.consulted, processes=1, rounds=3):
            answer = replace(answer, flaky=(target,), diff=None)
        return replace(answer, cost=Cost(len(self._explained), lab.programs, lab.executions))

    def dots(self) -> list[Dot]:
        """The states that the answer passed through, the oldest first."""
        sites = sorted(self._explained, key=lambda site: site.time_us)
        lanes = {site: site.state.place or self._shown(site.path) for site in sites}
        return [Dot(site, lanes[site], "flagged", None, site.facts) for site in sites]

    def _walk(self, state: State) -> Site:
        target, explanation = self._settle(state, self._descent.of_file(state, is_current=True))
        self._explained[target] = explanation
        pending = [target]
        for site in pending:
            links = self._explained[site]
            for link in links if isinstance(links, list) else ():
                source, explanation = self._settle(link.source, self._explain(link.source))
                self._hops.append(Hop(site, source, link.kind or "revision", link.evidence or _SAME_CONTENT))
                if source not in self._explained:
                    self._explained[source] = explanation
                    pending.append(source)
        return target

    def _settle(self, state: State, explanation: Explanation) -> tuple[Site, Explanation]:
        """A content is named after the commit that holds it, or better the step that made it."""
        while isinstance(explanation, list) and len(explanation) == 1 and not explanation[0].kind:
            state = explanation[0].source
            explanation = self._explain(state)
        return self._site(state, explanation), explanation

    def _explain(self, state: State) -> Explanation:
        if state.place:
            return Lost("unwitnessed", "has the behaviour, and no witness saw where that came from")
        if state.change:
            return Authorship(state, state.change, self._histories, self._prober).explain()
        return self._descent.of_commit(state, state.commit) if state.commit else self._descent.of_file(state)

    def _site(self, state: State, explanation: Explanation) -> Site:
        """Where the evidence ends, no run is named, since that would read as an accusation."""
        state = replace(state, place=self._secrets.mask(state.place))
        change, shown = state.change, self._shown(state.path)
        if change and isinstance(explanation, Written):
            return Site.at(state, shown, self._histories.run(change.run), explanation.step)
        if change is None or isinstance(explanation, Lost) or change.makers == {Maker.PERSON}:
            return Site.at(state, shown, None, None)
        return Site.at(state, shown, self._histories.run(change.run), next(reversed(change.steps), None))

    def _conclude(self, target: Site) -> FileAnswer:
        ends = {site: end for site, end in self._explained.items() if not isinstance(end, list)}
        missing = [
            Remark(site, end.kind, self._secrets.mask(end.reason))
            for site, end in ends.items()
            if isinstance(end, Lost)
        ]
        origins = {site: end for site, end in ends.items() if isinstance(end, Written)}
        if not ends:
            missing = [Remark(target, "unordered", "has a history whose dates lead in a circle")]
        answer = FileAnswer(
            METHOD,
            target,
            candidates=tuple(remark.ref for remark in missing if remark.ref) or tuple(origins),
            hops=tuple(self._hops),
            missing=tuple(missing),
            doubts=() if missing else tuple(self._doubts(list(origins))),
            left_the_project=any(self._leaves_the_project(hop) for hop in self._hops),
        )
        if missing or len(origins) > 1:
            return answer
        ((site, written),) = origins.items()
        names = (f"{self._shown(site.path)} before", str(site))
        return replace(
            answer, diff=showing.diff((written.before, site.state.code.text), names, self._secrets)
        )

    def _doubts(self, origins: list[Site]) -> list[Remark]:
        """That the model had been shown nothing of the kind follows only from whole evidence."""
        doubts = []
        for site in origins:
            assert site.run is not None
            gaps = (*site.run.gaps, *self._histories.activity(site.run.id).blind_spots)
            doubts += [Remark(None, "witness_gap", f"Run {site.run.id[:12]}: {gap}") for gap in gaps]
        return list(dict.fromkeys(doubts))

    def _leaves_the_project(self, hop: Hop) -> bool:
        assert isinstance(hop.version, Site) and isinstance(hop.source, Site)
        run = hop.version.run
        return hop.kind == "copy" and run is not None and not hop.source.path.startswith(f"{run.workspace}/")
