"""What the record, and the model, were told: each tool call with its result and the time in which it fell."""

import json
import re
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firsthand_reconciler.checks.environment.trace import FOREVER
from firsthand_reconciler.records.values import as_int, command_line, commands_of, dig, parsed, result
from firsthand_reconciler.result import Row, Status
from firsthand_reconciler.units import MODEL_KINDS, Kind, Place

_NOT_OF_THIS_RUN = re.compile(
    r"inherited|later-session|other-session|earlier-session|provider-tool|other-choice"
)
_RUN_ELSEWHERE = re.compile(r"mcp|.*code_(execution|interpreter)")
_DECLINED = re.compile(
    r"not (been |be )?(executed|run|allowed|permitted|approved)"
    r"|\b(rejected|declined|refused|blocked|cancell?ed)\b"
    r"|denied by|user (denied|doesn't want|aborted)|(was|were) (aborted|interrupted|skipped)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W*(output\W*|observation\W*)?(error|failed|invalid|cannot|could not|unable|no replacement|no changes)"
    r"|.{0,80}(Error:|\[Errno|_error>|verification failed|failed to|not found|does not exist|already exists"
    r"|is required|syntax error|No such file|Permission denied|error occurred)",
    re.IGNORECASE | re.DOTALL,
)
# How each harness spells an exit code to the model. Where it is silent about success, the last is used.
_EXIT_CODES = {
    "codex": (re.compile(r"\A(?:.*\n){0,3}?Process exited with code (-?\d{1,9})$", re.MULTILINE), None),
    "openhands": (re.compile(r"\[Command finished with exit code (-?\d{1,9})\]\s*\Z"), None),
    "gemini-cli": (
        re.compile(r"^Exit Code: (-?\d{1,9})\n(?:.*\n){0,2}Process Group PGID", re.MULTILINE),
        re.compile(
            r"^(?!Signal:|Error:|Background).*\nProcess Group PGID: \d+\s*(?:</\w+>\s*)?\Z", re.MULTILINE
        ),
    ),
}
FENCED = re.compile(r"```\w*[ \t]*\n(.*?)\n```", re.DOTALL)
_SCRIPTED_COMMAND = re.compile(r'\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class Outcome:
    """How a call is said to have ended."""

    text: str = ""
    codes: tuple[int, ...] = ()  # the record's and the model's, where they give one
    failed: bool | None = None

    @property
    def declined(self) -> bool:
        """It says that the call was not carried out."""
        if 0 in self.codes:
            return False
        if self.codes:
            return min(self.codes) < 0 or (len(self.text) < 400 and bool(_DECLINED.search(self.text)))
        return bool(self.failed or _DECLINED.search(self.text[:300]) or _ERROR.match(self.text))


@dataclass(eq=False)
class Step:
    row: int
    tool: str
    arguments: Any
    text: str
    place: Place | None  # None if only the model witness saw it
    commands: tuple[str, ...]
    asked: tuple[str, ...]  # the commands as the model spelled them
    start_us: int  # the request that the call answers
    end_us: int = FOREVER  # the request that carried its result
    result_row: int | None = None
    result_place: Place | None = None
    outcomes: list[Outcome] = field(default_factory=list)  # one for each command, or one in all

    def covers(self, time_us: int) -> bool:
        return self.start_us <= time_us <= self.end_us

    def outcome(self, index: int = 0) -> Outcome | None:
        return self.outcomes[min(index, len(self.outcomes) - 1)] if self.outcomes else None

    @property
    def in_background(self) -> bool:
        return any(
            dig(self.arguments, key) is True for key in ("run_in_background", "is_background", "background")
        )

    @property
    def is_program(self) -> bool:
        """The call is a script of the harness's own, which may or may not reach the commands in it."""
        return self.tool == "exec" and "tools." in self.text


def steps_of(timeline: Sequence[Row], harness: str | None) -> list[Step]:
    rows = [(index, row) for index, row in enumerate(timeline) if is_of_this_run(row)]
    if not any(row.unit and row.unit.kind is Kind.TOOL_INPUT for _, row in rows):
        rows = list(_with_fenced_calls(rows))
    sent: dict[str | None, list[int]] = defaultdict(lambda: [0])
    for _, row in rows:
        if row.unit and row.witnessed and row.witnessed.kind not in MODEL_KINDS:
            insort(sent[row.unit.session], row.witnessed.time_us)
    steps, reply_us = [], 0
    waiting: dict[tuple[str | None, str | None], Step] = {}
    for index, row in rows:
        side = row.unit or row.witnessed
        if row.witnessed and row.witnessed.kind in MODEL_KINDS:
            reply_us = row.witnessed.time_us
        if side and side.kind is Kind.TOOL_INPUT:
            times = sent[row.unit.session if row.unit else None]
            steps.append(_step(index, row, times[bisect_right(times, reply_us) - 1]))
            waiting |= dict.fromkeys(_ids(row), steps[-1])
        elif side and side.kind is Kind.TOOL_RESULT:
            step = next((waiting[key] for key in _ids(row) if key in waiting), None)
            if step and step.result_row is None:
                _finish(step, index, row, harness)
    _drop_filed_apart(steps, timeline)
    return steps


def _drop_filed_apart(steps: list[Step], timeline: Sequence[Row]) -> None:
    """A script's commands may also be filed as calls of their own, with their status. They ran once."""
    scripts: dict[str, Step] = {}
    for step in steps:
        row = timeline[step.row]
        session = row.unit.session if row.unit else ""
        if step.is_program:
            scripts[session] = step
        elif row.witnessed is None and (script := scripts.get(session)):
            script.commands = tuple((Counter(script.commands) - Counter(step.commands)).elements())


def _with_fenced_calls(rows: list[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """For an agent that files no calls: a reply's one code block, answered by an exit code, is a command."""
    for (index, row), (_, following) in zip(rows, rows[1:] + rows[-1:], strict=True):
        yield index, row
        reply, answer = row.unit, following.unit
        if reply and answer and reply.kind is Kind.MODEL_TEXT and answer.exit_code is not None:
            blocks = FENCED.findall(reply.text)
            if len(blocks) == 1:
                call = replace(reply, kind=Kind.TOOL_INPUT, commands=(blocks[0],), call_id=answer.call_id)
                yield index, replace(row, unit=call)


def is_of_this_run(row: Row) -> bool:
    return not any(_NOT_OF_THIS_RUN.search(rule.name) for rule in row.rules)


def _ids(row: Row) -> Iterator[tuple[str | None, str | None]]:
    if row.unit:
        yield row.unit.session, row.unit.call_id
    if row.witnessed and row.witnessed.call_id:
        yield None, row.witnessed.call_id


def _step(index: int, row: Row, start_us: int) -> Step:
    side, said = row.unit or row.witnessed, row.witnessed
    assert side is not None
    arguments = parsed(side.text) if side.arguments is None else side.arguments
    asked = commands_of(said.tool, parsed(said.text)) if said and said.kind is Kind.TOOL_INPUT else ()
    commands = row.unit.commands if row.unit else asked
    place = row.unit.place if row.unit else None
    step = Step(index, side.tool or "", arguments, side.text, place, commands, asked, start_us)
    if not commands and isinstance(dig(arguments, "argv"), list):
        step.commands = (command_line(arguments["argv"]),)
    if step.is_program:
        step.commands = tuple(filter(None, map(parsed, _SCRIPTED_COMMAND.findall(step.text))))
    if _RUN_ELSEWHERE.match(step.tool) or dig(arguments, "is_input") in (True, "true"):
        step.commands = ()
    return step


def _finish(step: Step, index: int, row: Row, harness: str | None) -> None:
    step.result_row, step.result_place = index, row.unit.place if row.unit else None
    # Where record and wire disagree, the two may not be the same result, so its time bounds nothing.
    if row.witnessed and row.witnessed.time_us and not (row.unit and row.status is Status.CONTRADICTED):
        step.end_us = row.witnessed.time_us
    texts = [side.text for side in (row.unit, row.witnessed) if side]
    if listed := _listed_outcomes(texts[0], len(step.commands)):
        step.outcomes = listed
        return
    codes = [row.unit.exit_code if row.unit else None, *(_exit_code(text, harness) for text in texts)]
    known = tuple(dict.fromkeys(code for code in codes if code is not None))
    failed = row.unit.failed if row.unit else None
    if dig(parsed(texts[0]), "success") is False or dig(parsed(texts[0]), "error"):
        failed = True
    if harness == "claude-code" and step.commands and row.unit and not known:
        failed = bool(failed)  # it marks every failure, so silence claims success
    bare = row.unit.output if row.unit else None
    if len(step.commands) > 1 or step.is_program:  # one status for several commands says little of each
        known, failed = (), (failed or any(known) or None)
    step.outcomes = [Outcome(texts[0] if bare is None else bare, known, failed)]


def _exit_code(text: str, harness: str | None) -> int | None:
    if harness not in _EXIT_CODES:
        # These send a command's bare output, in which anything may look like a status.
        return None if harness in ("opencode", "swe-agent", "aider") else result(Place(), text).exit_code
    failure, success = _EXIT_CODES[harness]
    ends = text if len(text) < 2000 else f"{text[:1000]}\n{text[-1000:]}"
    if found := failure.search(ends):
        return int(found[1])
    return 0 if success and success.search(ends) else None


def _listed_outcomes(text: str, count: int) -> list[Outcome]:
    """A result that is a JSON list with an entry for each command."""
    entries = parsed(text) if text.startswith("[") else None
    if not isinstance(entries, list) or len(entries) != count:
        return []
    outcomes = []
    for entry in entries:
        code = as_int(dig(entry, "returncode"))
        if found := re.fullmatch(r"Command exited with code (\d{1,9})", str(dig(entry, "error"))):
            code = int(found[1])
        elif code is None and dig(entry, "success") is True:
            code = 0
        elif code is None and dig(entry, "success") is not False:
            return []
        output = dig(entry, "result") or dig(entry, "output") or json.dumps(entry)
        outcomes.append(Outcome(str(output), () if code is None else (code,), code != 0))
    return outcomes
