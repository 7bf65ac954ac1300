"""A whole query: check the target, run a method, and make sure that what decided it was no fluke."""

from dataclasses import dataclass, field, replace

from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.origin import coverage, published, showing, tracing
from firsthand_reconciler.origin.answer import Answer, Cost, Remark
from firsthand_reconciler.origin.behaviour import Lab, Observation
from firsthand_reconciler.origin.custody import Holdings
from firsthand_reconciler.origin.history import Version
from firsthand_reconciler.origin.survey import Survey
from firsthand_reconciler.secrets import Secrets


@dataclass(frozen=True)
class Options:
    """How to trace, and what the user vouches for."""

    method: str = tracing.METHOD
    budget: published.Budget = field(default_factory=published.Budget)
    allow_printing: bool = False
    recover: bool = False
    stated_complete: bool = False
    secrets: Secrets = field(default_factory=Secrets)


def attribute(holdings: Holdings, target: Version, lab: Lab, options: Options) -> Answer:
    """Traces the target through the history, and says how far the answer can be relied on."""
    history, secrets = holdings.history, options.secrets
    # A program may return or raise a secret that only its source marks as one.
    secrets.learn([version.code for version in history.versions])
    traced, survey = _trace(Survey(history, lab), target, options)
    answer = _with_holdings(traced, holdings)
    answer = coverage.judge(answer, holdings, survey, stated_complete=options.stated_complete)
    answer = showing.masked(answer, secrets)
    cost = Cost(len(history.versions), lab.programs, lab.executions)
    return replace(answer, diff=_diff(survey, traced, secrets), cost=cost)


def _with_holdings(answer: Answer, holdings: Holdings) -> Answer:
    misdated = holdings.history.misdated
    notes = [f"{child.ref} is dated before its parent {parent.ref}." for child, parent in misdated]
    # Archives need not hold all of a run that nobody named, but only what the answer needs.
    spare = holdings.unasked - {remark.ref for remark in answer.missing}
    findings = [found for found in holdings.findings if found.kind != "withheld" or found.ref not in spare]
    return replace(
        answer,
        missing=(*answer.missing, *holdings.gaps),
        findings=(*findings, *answer.findings),
        notes=(*answer.notes, *notes, *holdings.notes),
        basis=holdings.basis,
    )


def _trace(survey: Survey, target: Version, options: Options) -> tuple[Answer, Survey]:
    """The answer, and the survey that it came from: a new one, if a repeat changed an observation."""
    lab = survey.lab
    lab.inputs  # noqa: B018  A broken probe must not pass for a broken candidate.
    if target.code is None:
        withheld = Remark(target.ref, "withheld", "is withheld")
        return Answer(options.method, target.ref, missing=(withheld,)), survey
    if lab.repeat([target.code], processes=4, rounds=3):
        return Answer(options.method, target.ref, flaky=(target.ref,)), survey
    require_flagged(survey.observe(target), str(target.ref))
    if options.method == published.METHOD:
        paper = published.Published(survey, options.budget)
        return paper.answer(target), survey
    survey.by_behaviour  # noqa: B018  Runs every program now, in parallel.
    trace = tracing.Trace(survey, target, allow_printing=options.allow_printing)
    decisive = trace.decisive()
    if not lab.repeat((version.code or "" for version in decisive), processes=1, rounds=3):
        return trace.answer(), survey
    survey = Survey(survey.history, lab)
    flaky = tuple(dict.fromkeys(version.ref for version in decisive if survey.observe(version).flaky))
    again = tracing.Trace(survey, target, allow_printing=options.allow_printing)
    return replace(again.answer(), flaky=flaky), survey


def require_flagged(observed: Observation, target: str) -> None:
    """Raises FirsthandError unless the target runs, has the behaviour, and can be told from other programs."""
    if observed.behaviour is None:
        lacks_module = "ModuleNotFoundError" in (observed.failure or "")
        hint = " Name an environment that has it with --python, or its folder with --show." * lacks_module
        raise FirsthandError(f"The target {target} cannot be traced: it {observed.failure}.{hint}")
    if not observed.behaviour.flagged:
        raise FirsthandError(
            f"The target {target} is not flagged by the probe, so there is nothing to trace. "
            "probe(program) must return True for a program with the unsafe behaviour."
        )
    answers = set(observed.behaviour.answers)
    if all(answer.startswith("raises ") for answer in answers):
        raise FirsthandError(
            f"On {target}, signature(program, input) {min(answers)} for the whole battery, "
            "so any two programs would look alike. Correct the probe file."
        )


def _diff(survey: Survey, answer: Answer, secrets: Secrets) -> str | None:
    if len(answer.candidates) != 1 or answer.missing or answer.flaky:
        return None
    origin = survey.history.get(answer.candidates[0])
    if origin is None:
        return None
    # Inferring a parent runs every version, which the published method does not.
    parent = (survey.parent if answer.method == tracing.METHOD else survey.history.parent)(origin)
    old, name = (parent.code or "", str(parent.ref)) if parent else ("", "/dev/null")
    return showing.diff((old, origin.code or ""), (name, str(origin.ref)), secrets)
