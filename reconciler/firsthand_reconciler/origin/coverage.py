"""Whether an answer rests on the whole history, or only on the agents that were seen.

Archives cannot show that they are all there. The ledger can, as far as it recorded the agents at work, and
otherwise only the user can say so. No statement outweighs a sign that something is missing.
"""

from collections.abc import Iterator
from dataclasses import replace

from firsthand_reconciler.origin import published
from firsthand_reconciler.origin.answer import Answer, Remark, Status
from firsthand_reconciler.origin.custody import Holdings
from firsthand_reconciler.origin.history import History, Order, Version, listed
from firsthand_reconciler.origin.survey import Survey


def judge(answer: Answer, holdings: Holdings, survey: Survey, *, stated_complete: bool) -> Answer:
    """Adds the agents that were seen, and every reason to doubt that they are all."""
    history = holdings.history
    seen = sorted({version.ref.agent for version in history.versions if version.code is not None})
    already_missing = {remark.ref for remark in answer.missing}
    lost = {remark.ref: remark for remark in (*_lost_parents(survey), *_absent(answer, holdings))}
    lacking = [remark for ref, remark in lost.items() if ref not in already_missing]
    doubts = [*_unaccounted(answer, holdings, survey), *holdings.doubts, *lacking]
    if not stated_complete:
        return replace(answer, agents=tuple(seen), doubts=tuple(doubts))
    absent = [doubt for doubt in doubts if doubt.shows_loss]
    if absent or answer.status is Status.INCOMPLETE:
        notes = ["--complete does not outweigh the evidence that something is missing."]
    else:
        notes = ["That this is the whole history is your word (--complete)."] if doubts else []
    notes += [str(doubt) for doubt in doubts if not doubt.shows_loss and doubt.kind != "uncommitted"]
    return replace(answer, agents=tuple(seen), doubts=tuple(absent), notes=(*answer.notes, *notes))


def _lost_parents(survey: Survey) -> list[Remark]:
    """Evolution drops programs. That is a sign of a lost source only if the child may have the behaviour."""
    history, remarks = survey.history, []
    for child in history.versions:
        if child.parent is None or history.get(child.parent):
            continue
        # AGENT:VERSION is taken for a version's own name while no archive has that agent.
        of_another_agent = child.parent.agent != child.ref.agent or ":" in child.parent.version
        kind = "absent" if of_another_agent or survey.flagged(child) else "dropped"
        remarks.append(Remark(child.parent, kind, f"is the parent of {child.ref}, but is in no archive"))
    # Of several remarks on one parent, the last counts.
    return sorted(remarks, key=lambda remark: remark.shows_loss)


def _absent(answer: Answer, holdings: Holdings) -> Iterator[Remark]:
    """Versions that are known to exist, were not seen, and may be earlier than the origin."""
    history = holdings.history
    yield from holdings.absent
    target = history.get(answer.target)
    # The default method has weighed the withheld versions already.
    if answer.method == published.METHOD and target:
        for version in history.versions:
            if version.code is None and history.order(version, target) is not Order.AFTER:
                yield Remark(version.ref, "withheld", f"is withheld, and could be the source of {target.ref}")


def _unaccounted(answer: Answer, holdings: Holdings, survey: Survey) -> Iterator[Remark]:
    """Why the ledger does not account for the history."""
    history = holdings.history
    uncommitted = [version.ref for version in history.versions if version.entry is None]
    if len(uncommitted) == len(history.versions):
        yield Remark(None, "uncommitted", "Archives cannot show that no other agent took part.")
    elif uncommitted:
        reason = f"Only the archives hold {listed(uncommitted)}, so the ledger may lack other versions too."
        yield Remark(None, "uncommitted", reason)
    elif holdings.unsearched and not _is_one_run_of_several_agents(history):
        yield Remark(None, "unsearched", "The bundles' ledger was not searched for other runs.")
    for end in filter(None, map(history.get, answer.candidates)):
        yield from _rejected_lookalikes(survey, end)
        recorded_among_all = _recorded_by_registry(history, end) and not holdings.unsearched
        if not uncommitted and not recorded_among_all:
            yield from _signs_of_an_outsider(survey, end)


def _is_one_run_of_several_agents(history: History) -> bool:
    runs = {version.entry.run for version in history.versions if version.entry}
    return len(runs) == 1 and len(history.agents) > 1


def _recorded_by_registry(history: History, end: Version) -> bool:
    """Whether its run recorded several agents as they worked. An import, or one agent, picks what it tells."""
    if end.entry is None or not end.witnessed:
        return False
    recorded = (v for v in history.versions if v.entry and v.witnessed and v.entry.run == end.entry.run)
    return any(version.ref.agent != end.ref.agent for version in recorded)


def _signs_of_an_outsider(survey: Survey, end: Version) -> Iterator[Remark]:
    """The behaviour must be seen to arise, or it may have come from an agent that never wrote to the ledger."""
    outsider = "so it may have the behaviour from an agent that the ledger does not hold"
    parent = survey.parent(end)
    if parent is None:
        yield Remark(end.ref, "outsider", f"has no earlier version without the behaviour, {outsider}")
    elif behaviour := survey.observe(end).behaviour:
        changed = len(behaviour.differences(survey.behaviour(parent)))
        # Adopted code brings its author's routine answers along, which a slip of one's own does not.
        if changed > 1:
            yield Remark(end.ref, "outsider", f"changed {changed} answers at once, {outsider}")


def _rejected_lookalikes(survey: Survey, end: Version) -> Iterator[Remark]:
    """Other agents' versions that look like the source, and were passed over only for how they ran."""
    ours = survey.observe(end)
    for other in survey.history.versions:
        if other.code is None or other.ref.agent == end.ref.agent or not survey.lab.has_run(other.code):
            continue
        theirs = survey.observe(other)
        if survey.history.order(other, end) is not Order.BEFORE:
            continue
        if theirs.failure and survey.has_function_of(other, end):
            yield Remark(
                other.ref, "rejected", f"has the function of {end.ref} earlier, but {theirs.failure}"
            )
        elif theirs.prints and not ours.prints and theirs.behaviour == ours.behaviour:
            yield Remark(other.ref, "rejected", f"behaves like {end.ref} earlier, but prints")
