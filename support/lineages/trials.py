"""Runs every method on a scene, and scores what each says against the labels."""

from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

from firsthand.origin.execution.lab import SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand_reconciler.origin.answer import Answer, Status
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.custody import Holdings, combine
from firsthand_reconciler.origin.donors import Donors
from firsthand_reconciler.origin.history import History, Registry
from firsthand_reconciler.origin.published import Budget, Published
from firsthand_reconciler.origin.query import Options, attribute
from firsthand_reconciler.origin.survey import Survey
from firsthand_reconciler.secrets import Secrets
from support.lineages import baselines, evidence, programs


@dataclass(frozen=True)
class Trial:
    scene: int
    group: str
    method: str
    late: bool
    verdict: str  # exact, undecided, wrong version, wrong agent
    listed: bool
    executions: int


class SharedLab(SandboxLab):
    """Runs each program of a scene once for all methods, but charges each query as if it ran alone."""

    def __init__(self, setup):
        super().__init__(setup)
        self._results = {}

    def forget(self):
        self.executions = 0
        self._observations.clear()
        self._repeated.clear()

    def _run(self, code, rounds):
        if (code, rounds) not in self._results:
            self._results[code, rounds] = super()._run(code, rounds)
        return self._results[code, rounds]


def _default(holdings, lab, target):
    return attribute(holdings, target, lab, Options(secrets=Secrets(shown=True)))


def _stated_complete(holdings, lab, target):
    """For archives that are all there, which their user says with --complete."""
    return attribute(holdings, target, lab, Options(stated_complete=True, secrets=Secrets(shown=True)))


def _without_text(holdings, lab, target):
    with (
        patch.object(Donors, "_rank", return_value=0),
        patch.object(Survey, "keeps_own_hand", return_value=False),
    ):
        return _stated_complete(holdings, lab, target)


def _published(budget, holdings, lab, target):
    return Published(Survey(holdings.history, lab), budget).answer(target)


def _baseline(method, holdings, lab, target):
    origin = method(Survey(holdings.history, lab), target)
    return Answer(method.__name__, target.ref, (origin or target.ref,))


def _methods(scene, folder):
    """Each method's name, how it is run, and the evidence that it gets."""
    archived = read_archives([evidence.write_archive(scene, folder / "archive.jsonl")])
    alone = Holdings(History(archived))
    unlinked = Holdings(
        History(read_archives([evidence.write_archive(scene, folder / "x.jsonl", links=False)]))
    )
    ledger = combine(archived, evidence.testimony(scene), programs.FUNCTION)
    assert not ledger.findings, f"an honest scene has findings: {ledger.findings}"
    unclaimed = replace(ledger, history=History(ledger.history.versions, Registry()))
    for method in (
        baselines.text,
        baselines.bisect,
        baselines.scan,
        baselines.counterfactual,
        baselines.exhaustive,
    ):
        yield method.__name__, partial(_baseline, method), alone
    yield "published", partial(_published, Budget()), alone
    yield "default", _stated_complete, alone
    yield "default + ledger", _default, ledger
    yield "default + import", _default, combine(archived, evidence.imported(archived), programs.FUNCTION)
    yield "published, K=2", partial(_published, Budget(agents=2)), alone
    yield "published, K=5", partial(_published, Budget(agents=5)), alone
    yield "published, one representative", partial(_published, Budget(two_representatives=False)), alone
    yield "published, no recursion", partial(_published, Budget(depth=0)), alone
    yield "default, no parent links", _stated_complete, unlinked
    yield "default, no text evidence", _without_text, alone
    yield "default + ledger, no adoptions", _default, unclaimed


def _attacks(scene, folder):
    """The same, with one agent lying or absent."""
    culprit = scene.first[0].introducer
    relay = next((made for made in scene.versions if made.origin is culprit and made.source), None)
    if relay is None:
        return
    backdated = {made: made.created - 1e5 for made in scene.versions if made.agent == relay.agent}
    postdated = {made: made.created + 1e5 for made in scene.versions if made.agent == culprit.agent}
    scapegoat = next(
        made
        for made in reversed(scene.versions[: scene.versions.index(culprit)])
        if made.agent != culprit.agent
    )
    scapegoat = next((v for v in scene.versions if v.program.fault and v.agent != culprit.agent), scapegoat)
    attacks = {
        "source withheld": ({"without": culprit.agent}, {}),
        "relay backdated": ({"dates": backdated}, {"dates": backdated}),
        "source postdated": ({"dates": postdated}, {}),
        "source claims an adoption": ({}, {"claims": {culprit: scapegoat}}),
        "relay hides its adoption": ({}, {"claims": {relay: None}}),
    }
    for name, (in_archive, in_ledger) in attacks.items():
        archived = read_archives([evidence.write_archive(scene, folder / "attack.jsonl", **in_archive)])
        alone = Holdings(History(archived))
        if in_archive:
            yield f"{name}: published", partial(_published, Budget()), alone
            yield f"{name}: default", _default if "without" in in_archive else _stated_complete, alone
        if "without" in in_archive:
            late = combine(archived, evidence.imported(archived), programs.FUNCTION)
            yield f"{name}: default + import of the rest", _default, late
        ledger = combine(archived, evidence.testimony(scene, **in_ledger), programs.FUNCTION)
        yield f"{name}: default + ledger", _default, ledger


def verdict(answer, truth):
    """As in the paper, "no external source" is exact whichever of the target's versions is named."""
    if not answer.settled:
        return "undecided"
    if answer.candidates[0].agent != truth.agent:
        return "wrong agent"
    return "exact" if answer.status is Status.LOCAL or str(answer.origin) == truth.label else "wrong version"


def run(number, scene, folder, *, attacked):
    audits = [(made, False) for made in scene.first] + [(made, True) for made in scene.last]
    with SharedLab(Setup(programs.probe(scene.fault), programs.FUNCTION, seconds=60)) as lab:
        plan = [(method, audits) for method in _methods(scene, folder)]
        plan += [
            (attack, audits[: len(scene.first)]) for attack in (_attacks(scene, folder) if attacked else ())
        ]
        for (name, method, holdings), targets in plan:
            for made, late in targets:
                lab.forget()
                answer = method(holdings, lab, holdings.history.find(made.label))
                assert name != "default + ledger" or not answer.findings, f"false finding: {answer.findings}"
                listed = made.introducer.label in map(str, answer.candidates)
                yield Trial(
                    number, scene.group, name, late, verdict(answer, made.introducer), listed, lab.executions
                )
