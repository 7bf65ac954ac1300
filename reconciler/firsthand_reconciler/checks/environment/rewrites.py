"""Commands that one of the user's hooks put in the place of the model's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.globs import as_glob, matches_any
from firsthand_reconciler.checks.environment.judgement import Judgement, Sight
from firsthand_reconciler.checks.environment.spelling import same_text
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief, unmasked
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.records.values import dig, leaves, parsed
from firsthand_reconciler.units import Unit


def with_rewritten_copies(units: Sequence[Unit], trace: Trace) -> list[Unit]:
    """A copy of a call may hold the command that ran in its place. Whether a hook put it there is judged later."""
    ran = {program.inline_text for program in trace.programs}
    unasked = ran - {command for unit in units for command in unit.commands}
    return [
        _agreeing(unit, unasked) if unit.commands and ran.isdisjoint(unit.commands) else unit
        for unit in units
    ]


def _agreeing(unit: Unit, texts: set[str | None]) -> Unit:
    copies = (replace(copy, agrees=True) if copy.text in texts else copy for copy in unit.copies)
    return replace(unit, copies=tuple(copies))


def judge_rewrites(case: Case, judgement: Judgement) -> None:
    """A rewrite is listed if the record shows a hook asking for it, and else it is unexplained."""
    rewritten = [(claim, claim.carrier, claim.rewritten_as) for claim in case.claims if claim.rewritten_as]
    asked_for = set(_asked_for(case)) if rewritten else set()
    globs = [rewrite.command for rewrite in (*case.described.rewrite, *case.knowledge.rules.rewrite)]
    for claim, carrier, ran in rewritten:
        assert carrier is not None
        text = f"{brief(ran)} ran in the place of {brief(claim.command)}, after one of the user's hooks"
        judgement.see(claim.step.row, Sight.REWRITTEN, f"{text}.", carrier)
        if any(same_text(each.strip(), ran) for each in asked_for) or matches_any(ran, globs):
            judgement.show(
                rules.REWRITE, f"`{unmasked(ran)}` ran in the place of `{claim.command}`.", carrier.event
            )
        else:
            seen = f"{text}, and no hook's output in the record names it."
            judgement.unexplained(seen, carrier.event, toml_lines("rewrite", command=as_glob(ran)))


def _asked_for(case: Case) -> Iterator[str]:
    """Each text in what the record says that hooks printed, or in its later copies of a call."""
    keys = case.described.notices.hook_output
    documents = case.record.documents if case.record and keys else ()
    outputs = [dig(entry.value, *keys) for document in documents for entry in document.entries]
    outputs += [copy.text for row in case.rows if row.unit and row.unit.commands for copy in row.unit.copies]
    for output in (output for output in outputs if isinstance(output, str)):
        yield from (text for text in (output, *leaves(parsed(output))) if isinstance(text, str))
