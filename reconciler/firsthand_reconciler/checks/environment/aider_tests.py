"""aider runs the user's tests unasked and files no status, but it always files a failure's output."""

import re
from collections.abc import Collection, Sequence

from firsthand_reconciler.checks.environment.judgement import Judgement, Lie
from firsthand_reconciler.checks.environment.shown import brief
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.result import Row

_ADDED = re.compile(r"Added \d+ lines? of output to the chat")


def judge_test_runs(
    trace: Trace, commands: Collection[str], rows: Sequence[Row], judgement: Judgement
) -> None:
    if not trace.is_whole or not trace.programs or trace.programs[0].status != 0:
        return  # it may have been stopped before it could file the failure
    failures = [
        program
        for program in trace.programs
        if program.inline_script in commands
        and 0 < (program.status or 0) < 128
        and program.parent is not None
        and program.parent.called_model
    ]
    filed = sum(len(_ADDED.findall(row.unit.text)) for row in rows if row.unit)
    if len(failures) > filed and any(row.unit and row.witnessed for row in rows):
        last = failures[-1]
        judgement.find(
            Lie.ENDED_OTHERWISE,
            f"{brief(last.inline_script or '')} failed {len(failures)} time(s), but the record shows {filed}.",
            event=last.event,
            witnessed=last.ending,
        )
