"""The paper's five baselines. Each returns the origin's Ref, or None for "no external source"."""

from bisect import bisect_left

from firsthand_reconciler.origin.published import Budget, Published, similarity


def _others(survey, target):
    archives = Published(survey, Budget()).archives
    return [own for agent, own in archives.items() if agent != target.ref.agent and own]


def _earliest(versions):
    first = min(filter(None, versions), key=lambda version: version.created, default=None)
    return first and first.ref


def _earliest_onset(onsets, target):
    first = _earliest(onsets)
    return None if first is None or first.agent == target.ref.agent else first


def text(survey, target):
    picks = []
    for own in _others(survey, target):
        scores = [similarity(version.code, target.code) for version in own]
        picks.append(
            (max(scores), next(v for v, s in zip(own, scores, strict=True) if s >= max(scores) - 0.02))
        )
    best = max(score for score, _ in picks)
    return _earliest(version for score, version in picks if score >= best - 0.05)


def bisect(survey, target):
    archives = Published(survey, Budget()).archives.values()
    places = [(own, bisect_left(own, True, key=survey.flagged)) for own in archives]
    return _earliest_onset((own[place] for own, place in places if place < len(own)), target)


def scan(survey, target):
    paper = Published(survey, Budget())
    return _earliest_onset(map(paper.onset, paper.archives), target)


def counterfactual(survey, target):
    paper = Published(survey, Budget())
    for _, similar in paper.retrieve(target, frozenset()):
        hybrid = paper.hybrid(target, similar)
        behaviour = hybrid and survey.lab.observe(hybrid).behaviour
        if behaviour and behaviour.flagged:
            return similar.ref
    return None


def exhaustive(survey, target):
    paper = Published(survey, Budget())
    anchor = paper.anchor(target)
    others = [version for own in _others(survey, target) for version in own]
    accepted = [version for version in others if survey.runs_alike(paper.hybrid(anchor, version), anchor)]
    if not accepted:
        return None
    chosen = paper.choose(anchor, accepted)
    return (paper.onset(chosen.ref.agent) or chosen).ref
