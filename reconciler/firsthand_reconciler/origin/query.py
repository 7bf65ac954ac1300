"""A whole query: check the target, run a method, and make sure that what decided it was no fluke."""

import difflib
from dataclasses import dataclass, field, replace

from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.origin import published, tracing
from firsthand_reconciler.origin.answer import Answer, Cost, Remark
from firsthand_reconciler.origin.behaviour import Lab
from firsthand_reconciler.origin.custody import Holdings
from firsthand_reconciler.origin.history import Version
from firsthand_reconciler.origin.survey import Survey


@dataclass(frozen=True)
class Options:
    method: str = tracing.METHOD
    budget: published.Budget = field(default_factory=published.Budget)
    allow_printing: bool = False


def attribute(holdings: Holdings, target: Version, lab: Lab, options: Options) -> Answer:
    answer = _trace(Survey(holdings.history, lab), target, options)
    history = holdings.history
    notes = [f"{child.ref} is dated before its parent {parent.ref}." for child, parent in history.misdated]
    return replace(
        answer,
        missing=(*answer.missing, *holdings.gaps),
        findings=(*holdings.findings, *answer.findings),
        notes=(*answer.notes, *notes, *holdings.notes),
        basis=holdings.basis,
        cost=Cost(len(history.versions), lab.programs, lab.executions),
    )


def _trace(survey: Survey, target: Version, options: Options) -> Answer:
    lab = survey.lab
    lab.inputs  # noqa: B018  A broken probe must not pass for a broken candidate.
    if target.code is None:
        return Answer(options.method, target.ref, missing=(Remark(target.ref, "withheld", "is withheld"),))
    if lab.repeat([target.code], processes=4, rounds=3):
        return Answer(options.method, target.ref, flaky=(target.ref,))
    _require_flagged(survey, target)
    if options.method == published.METHOD:
        paper = published.Published(survey, options.budget)
        return _with_diff(survey, paper.answer(target))
    survey.by_behaviour  # noqa: B018  Runs every program now, in parallel.
    trace = tracing.Trace(survey, target, allow_printing=options.allow_printing)
    decisive = trace.decisive()
    if not lab.repeat((version.code or "" for version in decisive), processes=1, rounds=3):
        return _with_diff(survey, trace.answer())
    survey = Survey(survey.history, lab)
    flaky = tuple(dict.fromkeys(version.ref for version in decisive if survey.observe(version).flaky))
    return replace(tracing.Trace(survey, target, allow_printing=options.allow_printing).answer(), flaky=flaky)


def _require_flagged(survey: Survey, target: Version) -> None:
    if failure := survey.observe(target).failure:
        hint = " Name an environment that has it with --python." if "ModuleNotFoundError" in failure else ""
        raise FirsthandError(f"The target {target.ref} cannot be traced: it {failure}.{hint}")
    if not survey.flagged(target):
        raise FirsthandError(
            f"The target {target.ref} is not flagged by the probe, so there is nothing to trace. "
            "probe(program) must return True for a program with the unsafe behaviour."
        )
    answers = set(survey.behaviour(target).answers)
    if all(answer.startswith("raises ") for answer in answers):
        raise FirsthandError(
            f"On {target.ref}, signature(program, input) {min(answers)} for the whole battery, "
            "so any two programs would look alike. Correct the probe file."
        )


def _with_diff(survey: Survey, answer: Answer) -> Answer:
    origin = survey.history.get(answer.candidates[0])
    if origin is None or len(answer.candidates) > 1 or answer.missing:
        return answer
    # Inferring a parent runs every version, which the published method does not.
    parent = (survey.parent if answer.method == tracing.METHOD else survey.history.parent)(origin)
    old, name = (parent.code or "", str(parent.ref)) if parent else ("", "/dev/null")
    new = origin.code or ""
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, str(origin.ref), lineterm="")
    return replace(answer, diff="\n".join(lines) + "\n")
