"""What happened in a run, in a few lines for someone who was not there."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firsthand_reconciler.happened import Commit, ModelUse, Ran
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.report.words import start_of

_MOST = 5
_LONGEST_MESSAGE = 400
_LONGEST_COMMAND = 160
_OWN_FILES = "housekeeping"


class Told(NamedTuple):
    """`more` counts what the lines leave out."""

    label: str
    lines: Sequence[str]
    more: int = 0


def story(report: Report) -> list[Told]:
    """Only what a witness saw. A part that none could see is left out, and one that was empty says so."""
    happened = report.audit.happened
    is_one_task = len(report.audit.sessions) <= 1
    parts = [
        Told("Task", _message(happened.task if is_one_task else None)),
        _some("Model", [_use(model) for model in happened.models]),
        *(_work(report) if "commands" in report.environment else ()),
        *_network(report),
        Told("Last test run", _last_test(report)),
        Told("Closing message", _message(happened.closing_message if is_one_task else None)),
    ]
    return [part for part in parts if part.lines]


def _work(report: Report) -> Iterator[Told]:
    happened, changes = report.audit.happened, report.environment["changes"]
    work_first = sorted(changes, key=lambda change: change["by"] == _OWN_FILES)[:_MOST]
    files = [f"{change['path']} ({change['change']})" for change in work_first]
    yield Told("Files changed", files or ["none"], report.environment["changed_files"] - len(files))
    yield _some("Failed commands", [_ended(ran) for ran in happened.failed] or ["none"])
    yield _some("Commits", [_subject(commit) for commit in happened.commits])
    yield _some("Run by other tools", [_ended(ran) for ran in happened.unnamed])


def _network(report: Report) -> Iterator[Told]:
    reached = [
        *(tunnel.host for tunnel in report.tunnels if tunnel.allowed),
        *report.audit.happened.addresses,
        *(call.host for call in report.services if call.status),
    ]
    refused = [tunnel.host for tunnel in report.tunnels if not tunnel.allowed]
    yield _some("Hosts reached", list(dict.fromkeys(reached)))
    yield _some("Hosts refused", list(dict.fromkeys(refused)))


def _last_test(report: Report) -> list[str]:
    happened = report.audit.happened
    if happened.last_test is None:
        return ["none was recognised"] if "commands" in report.environment else []
    stale = ", and files were changed after it" if happened.changed_after_test else ""
    return [_ended(happened.last_test) + stale]


def _some(label: str, lines: Sequence[str]) -> Told:
    shown = list(Counter(lines).items())[:_MOST]
    told = [line if times == 1 else f"{line} ({times} times)" for line, times in shown]
    return Told(label, told, len(lines) - sum(times for _, times in shown))


def _message(text: str | None) -> list[str]:
    return [start_of(text, _LONGEST_MESSAGE)] if text else []


def _use(model: ModelUse) -> str:
    calls = f"{model.name}, {model.calls:,} call{'' if model.calls == 1 else 's'}"
    if not model.input_tokens and not model.output_tokens:
        return calls
    return f"{calls}, {model.input_tokens:,} tokens in and {model.output_tokens:,} out"


def _command(ran: Ran) -> str:
    return f"`{start_of(ran.command, _LONGEST_COMMAND)}`"


def _subject(commit: Commit) -> str:
    return start_of((commit.message or "").partition("\n")[0], _LONGEST_COMMAND) or _command(commit.ran)


def _ended(ran: Ran) -> str:
    return f"{_command(ran)} {ran.ending}"
