"""Sets what a read tool returned against the file as it was at that moment."""

import re
from collections.abc import Iterator

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.excerpts import Lines, compare
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.outcomes import Outcome
from firsthand_reconciler.checks.environment.programs import FOREVER
from firsthand_reconciler.checks.environment.replay import Agrees, Differs, Replay, Undecided, digests
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import Version
from firsthand_reconciler.checks.environment.wording import brief, unmasked
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.facts import Subject
from firsthand_reconciler.records.values import dig, parsed
from firsthand_reconciler.wire.values import as_list, as_object

_RANGE_KEY = re.compile(r"offset|limit|range|line|start|end|head|tail|max|page", re.IGNORECASE)
_TEXT_KEYS = ("content", "contents", "output", "result", "text")
_FOLDER = re.compile(r"<type>directory|files and directories")
_RENDERED = (".ipynb", ".pdf", ".svg", ".docx")  # shown as what they mean, and not as their text
_LONGEST_NOTICE_LINES = 3

_NOT_SEEN = Undecided("The file is outside the workspace, or its content at that time was not witnessed.")
_ONLY_DIGEST = Undecided("Only the file's digest was kept, or the tool shows it in another form.")
_CHANGING = Undecided("The file changed while the call was under way.")
_ELSEWHERE = Undecided("The path is relative, and the harness may have been in another folder.")


def reads_of(case: Case) -> Iterator[tuple[Step, str, Outcome]]:
    """Each file that a call is said to have read."""
    for step in case.steps:
        outcome = step.outcome()
        if step.call.role is Role.READ and outcome and not outcome.failed and not any(outcome.codes):
            yield from (
                (step, path, outcome) for path in step.call.paths if not _FOLDER.search(outcome.whole[:500])
            )


class ReadJudge:
    """A read differs only if the file is known to have stood still for as long as the call was under way."""

    def __init__(self, case: Case, histories: Histories, judgement: Judgement) -> None:
        self._case, self._trace, self._histories, self._judgement = case, case.trace, histories, judgement
        folders = {program.cwd for claim in case.claims for program in claim.programs}
        self._stays_home = folders <= {case.trace.workspace}

    def judge(self) -> None:
        """Gives each read a fact."""
        for step, path, outcome in reads_of(self._case):
            texts = _texts(step, path, outcome)
            versions = self._versions(step, path)
            replays = [_compare(step, texts, version) for version in versions] or [_NOT_SEEN]
            if any(isinstance(replay, Agrees) for replay in replays):
                self._judgement.see(step.row, Sight.READ, f"{brief(path)} held what is shown")
                self._judgement.confirm(Subject.READ, self._what(path), step.row)
            elif not _is_refusal(outcome):
                self._judge_mismatch(step, path, texts, versions, replays[0])

    def _judge_mismatch(
        self, step: Step, path: str, texts: list[str], versions: list[Version], replay: Replay
    ) -> None:
        if isinstance(replay, Differs):
            replay = self._doubt(step, path, versions) or replay
        if isinstance(replay, Undecided):
            self._judgement.leave_unchecked(Subject.READ, self._what(path), step.row, replay.why)
            return
        held = self._trace.texts.get(versions[0].of.sha256)
        self._judgement.find(
            Lie.READ_OTHERWISE,
            f"The record says {brief(path)} was read, but {_difference(versions[0], replay)}.",
            row=step.result_row,
            place=step.result_place,
            event=versions[0].event,
            recorded=texts[0],
            witnessed=held and unmasked(held),
        )
        self._judgement.refute(Subject.READ, self._what(path), step.row)

    def _doubt(self, step: Step, path: str, versions: list[Version]) -> Undecided | None:
        if not path.startswith("/") and not (self._stays_home and versions[0].of.exists):
            return _ELSEWHERE
        version, effects = versions[0].of, self._histories.of.get(self._trace.resolved(path), ())
        lasted = version.until_us >= step.end_us or step.end_us == FOREVER
        stood_still = len(versions) == 1 and version.since_us <= step.start_us and lasted
        return None if stood_still and not any(step.covers(effect.at_us) for effect in effects) else _CHANGING

    def _versions(self, step: Step, path: str) -> list[Version]:
        whole = self._trace.resolved(path)
        others = (each for each in self._trace.versions if not self._stays_home and each.endswith(f"/{path}"))
        known = (
            version
            for each in dict.fromkeys((whole, *others))
            for version in self._trace.versions.get(each, ())
        )
        return [
            each for each in known if each.of.since_us <= step.end_us and each.of.until_us >= step.start_us
        ]

    def _what(self, path: str) -> str:
        return f"The read of {brief(self._trace.shown(path))}"


def _texts(step: Step, path: str, outcome: Outcome) -> list[str]:
    """What may be the file's text in the result. The likeliest comes first."""
    value, paths = parsed(outcome.whole), step.call.paths
    entries = as_list(value) if isinstance(value, list) and len(value) == len(paths) else [value] * len(paths)
    fields = [dig(entries[paths.index(path)], key) for key in _TEXT_KEYS]
    inner = [text for text in (*fields, value) if isinstance(text, str)]
    return [*inner, outcome.text, outcome.whole] if inner or len(paths) == 1 else []


def _compare(step: Step, texts: list[str], version: Version) -> Replay:
    held = version.of
    if not held.exists:
        return Differs("", None) if texts and texts[0].strip().count("\n") else _NOT_SEEN
    if any(held.sha256 in digests(text) for text in texts):
        return Agrees()
    if held.lines is None or not held.seed or not texts or held.path.endswith(_RENDERED):
        return _ONLY_DIGEST
    arguments = (as_object(step.call.arguments), *map(as_object, as_list(dig(step.call.arguments, "files"))))
    has_range = any(_RANGE_KEY.search(key) and value for each in arguments for key, value in each.items())
    replays = [compare(text, Lines(held), has_range=has_range) for text in dict.fromkeys(texts)]
    return next((replay for replay in replays if isinstance(replay, Agrees)), replays[0])


def _difference(version: Version, replay: Replay) -> str:
    if not version.of.exists:
        return "there was no such file"
    line = replay.expected if isinstance(replay, Differs) else ""
    return f"it did not hold {brief(line)} there" if line else "it held other lines, or more"


def _is_refusal(outcome: Outcome) -> bool:
    """A file may well hold words such as "error", but a refusal is short."""
    return outcome.declined and outcome.text.strip().count("\n") < _LONGEST_NOTICE_LINES
