"""Why each version that might have been the origin is not."""

from collections.abc import Mapping, Sequence

from firsthand_reconciler.origin.answer import Hop, Remark
from firsthand_reconciler.origin.history import Order, Version
from firsthand_reconciler.origin.steps import Step
from firsthand_reconciler.origin.survey import Survey


def explain(
    survey: Survey,
    steps: Mapping[Version, Step],
    ends: Sequence[Version],
    hops: Sequence[Hop],
    passed_over: Mapping[Version, Remark],
) -> tuple[Remark, ...]:
    """A remark on every version where the fault first appears, and on every version that did not run."""
    on_the_way = {ref for hop in hops for ref in (hop.version, hop.source)} | {end.ref for end in ends}
    traced = [version for version in steps if version.ref in on_the_way and survey.is_onset(version)]
    remarks = []
    for version in survey.history.versions:
        failure = survey.observe(version).failure
        if version.ref in on_the_way or version.code is None:
            continue
        if failure:
            remarks.append(Remark(version.ref, "failed", failure))
        elif version in steps and survey.is_onset(version):
            reason = f"carries the behaviour, but has it from {steps[version].donors[0].version.ref}"
            remarks.append(Remark(version.ref, "carrier", reason))
        elif version in passed_over and version not in steps:
            remarks.append(passed_over[version])
        elif survey.is_onset(version) and traced:
            remarks.append(_unrelated(survey, version, traced))
    return tuple(remarks)


def _unrelated(survey: Survey, rival: Version, traced: list[Version]) -> Remark:
    theirs = survey.behaviour(rival)
    earlier_than = [v for v in traced if survey.history.order(rival, v) is not Order.AFTER]
    if not earlier_than:
        return Remark(rival.ref, "later", f"is flagged, but is later than {traced[0].ref}")
    nearest = min(earlier_than, key=lambda version: len(theirs.differences(survey.behaviour(version))))
    ours = survey.behaviour(nearest)
    differing = theirs.differences(ours)
    if differing:
        first = differing[0]
        example = f"{survey.lab.inputs[first]} gives {theirs.answers[first]}, not {ours.answers[first]}"
        count = f"{len(differing)} of {len(ours.answers)} inputs"
        return Remark(
            rival.ref, "behaviour", f"is flagged, but differs from {nearest.ref} on {count}: {example}"
        )
    if rival.ref.agent == nearest.ref.agent:
        return Remark(
            rival.ref, "branch", f"behaves like {nearest.ref}, which did not inherit the fault from it"
        )
    return Remark(rival.ref, "claim", f"behaves like {nearest.ref}, whose recorded source is another version")
