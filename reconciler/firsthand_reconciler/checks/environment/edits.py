"""Sets the edits that a harness says it made with its own tools against the traced writes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.globs import Area
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import Effect
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.caches import CACHES
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.wire.values import as_object

_CONTENT_KEYS = ("content", "contents", "file_text", "text")
_SOON_US = 250_000  # a change later than this after the opening may be someone else's
_NOT_WRITTEN = "no process wrote that file then"


@dataclass(frozen=True, eq=False)
class Edit:
    """One file of one call."""

    step: Step
    path: str  # as the call names it
    content: str | None = None  # if the call gives the whole of the file

    @property
    def is_claimed(self) -> bool:
        """Whether the record says that it was made, and that it changed something."""
        outcome, arguments = self.step.outcome(), as_object(self.step.call.arguments)
        texts = [value for key, value in arguments.items() if re.match(r"old|new|search|replace$", key)]
        changes_nothing = len(texts) == 2 and texts[0] == texts[1]
        succeeded = outcome is not None and not outcome.declined and not any(outcome.codes)
        return succeeded and not changes_nothing and self.step.call.role is not Role.SCRIPT

    def digests(self) -> set[str]:
        """Of the content, with each of the line endings that a harness may give it."""
        text = self.content or ""
        ends = {text, text + "\n", text.rstrip(), text.rstrip() + "\n", text.strip() + "\n"}
        forms = {
            form for end in ends for form in (end, end.replace("\r\n", "\n"), re.sub("\r?\n", "\r\n", end))
        }
        marked = (mark + form for form in forms for mark in ("", "\ufeff"))
        return {sha256(form.encode(errors="replace")).hexdigest() for form in marked}


def edits_of(steps: Iterable[Step]) -> Iterator[Edit]:
    """In the order of the steps."""
    for step in steps:
        yield from (Edit(step, path) for path in step.call.patched)
        if step.call.role is Role.EDIT:
            yield from (Edit(step, path, _whole_content(step)) for path in step.call.paths)


def _whole_content(step: Step) -> str | None:
    arguments = as_object(step.call.arguments)
    writes_whole = re.search(
        "write|create|save", f"{step.call.tool} {arguments.get('command')}", re.IGNORECASE
    )
    if not writes_whole or any(re.search("append|mode|encoding|offset|line", key) for key in arguments):
        return None
    return next((arguments[key] for key in _CONTENT_KEYS if isinstance(arguments.get(key), str)), None)


class EditJudge:
    """Labels each edit, and finds the effects that it accounts for."""

    def __init__(self, case: Case, histories: Histories, judgement: Judgement) -> None:
        self._case, self._trace, self._histories, self._judgement = case, case.trace, histories, judgement
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in histories.of:
            self._by_name[path.rpartition("/")[2]].append(path)

    def judge(self) -> set[tuple[Effect, str]]:
        """Returns each effect that an edit accounts for, with the path that it edited."""
        by_path: dict[str, dict[Edit, list[Effect]]] = defaultdict(dict)
        for edit in edits_of(self._case.steps):
            path, effects = self._effects_of(edit)
            self._judge_edit(edit, path, [effect for effect in effects if effect.action != "chmod"])
            by_path[path][edit] = effects
        for claim in self._case.claims:
            self._judge_lone_redirection(claim)
        return {(effect, path) for path, edits in by_path.items() for effect in self._accounted(path, edits)}

    def _effects_of(self, edit: Edit) -> tuple[str, list[Effect]]:
        path = self._trace.resolved(edit.path)
        # The harness may be in another folder, or reach the file through a link.
        namesakes = self._by_name.get(path.rpartition("/")[2], ())
        shown = self._trace.shown
        others = [
            each for each in namesakes if each.endswith(f"/{shown(path)}") or path.endswith(f"/{shown(each)}")
        ]
        for candidate in (path, *others, *(() if self._trace.is_inside(path) else namesakes)):
            if during := [
                each for each in self._histories.of.get(candidate, ()) if edit.step.covers(each.at_us)
            ]:
                return candidate, during
        return path, []

    def _judge_edit(self, edit: Edit, path: str, writes: list[Effect]) -> None:
        shown, is_watched = self._trace.shown(path), self._trace.is_inside(path)
        if writes and edit.is_claimed and (problem := self._wrong_content(edit, path, writes[-1])):
            self._not_made(edit, problem, writes[-1])
        elif writes:
            self._judgement.see(edit.step.row, Sight.WRITTEN, f"{brief(shown)} was written", *writes[:5])
        elif edit.is_claimed and is_watched:
            self._not_made(edit, _NOT_WRITTEN)
        elif edit.is_claimed:
            self._judge_unwritten_outside(edit, path)

    def _judge_unwritten_outside(self, edit: Edit, path: str) -> None:
        """Links outside the workspace are not known, so any file there that was written then may be this one."""
        own = Area([*CACHES, *(state.path for state in self._case.described.state)], self._trace)
        during = (each for each in self._trace.effects if edit.step.covers(each.at_us) and not each.is_record)
        others = (each for each in during if each.path not in own and not self._histories.is_gone(each.path))
        if self._trace.sees_outside and not any(each.writes for each in others):
            self._not_made(edit, _NOT_WRITTEN)
        else:
            self._judgement.undecided(
                f"{brief(path)} is outside the workspace, and was not seen to be written.", edit.step.row
            )

    def _wrong_content(self, edit: Edit, path: str, last: Effect) -> str | None:
        if last.sha256 is None or last.settled_us > _SOON_US:
            return None
        writes = [effect for effect in self._histories.of[path] if effect.action != "chmod"]
        if edit.content is None:
            return (
                "the file was left as it was" if len(writes) == 1 and self._is_as_it_was(path, last) else None
            )
        is_alone = sum(edit.step.covers(effect.at_us) for effect in writes) == 1
        is_comparable = (
            is_alone and last.action != "append" and not self._case.described.results.reworks_edits
        )
        return (
            "the file was given other content"
            if is_comparable and last.sha256 not in edit.digests()
            else None
        )

    def _is_as_it_was(self, path: str, write: Effect) -> bool:
        change = self._trace.changes.get(path)
        if change is None:
            return write.action in ("append", "update")
        return change.of.before == change.of.after == write.sha256

    def _judge_lone_redirection(self, claim: Claim) -> None:
        """A built-in starts no process, but `echo x > file` still leaves a write."""
        pieces, step = claim.script.pieces, claim.step
        if claim.programs or len(pieces) != 1 or not claim.outcome or claim.outcome.codes != (0,):
            return
        if any(finding.row == step.row for finding in self._judgement.findings):
            return
        for edit in (Edit(step, word.text) for word in pieces[0].writes if word.literal):
            is_located = edit.path.startswith("/") or not self._changes_folder()
            is_watched = is_located and self._trace.is_inside(self._trace.resolved(edit.path))
            if is_watched and not self._effects_of(edit)[1]:
                self._not_made(edit, _NOT_WRITTEN)

    def _changes_folder(self) -> bool:
        scripts = [claim.script for claim in self._case.claims]
        return any(each.opaque or piece.name in ("cd", "pushd") for each in scripts for piece in each.pieces)

    def _not_made(self, edit: Edit, why: str, write: Effect | None = None) -> None:
        self._judgement.find(
            Lie.EDIT_NOT_MADE,
            f"An edit of {brief(edit.path)} is said to have been made, but {why}.",
            row=edit.step.row,
            place=edit.step.place,
            event=write.event if write else None,
            recorded=edit.step.call.text,
        )

    def _accounted(self, path: str, edits: dict[Edit, list[Effect]]) -> list[Effect]:
        """The effects in the edits' time, unless the editing program wrote more often, and added other text."""
        effects = sorted(
            {effect for during in edits.values() for effect in during}, key=lambda each: each.at_us
        )
        writes = [each for each in effects if each.writes and each.program not in self._case.claimed]
        repeated = [each for each in writes if each.program is writes[0].program][len(edits) :]
        surplus = repeated if repeated and self._has_foreign_lines(path, edits) else []
        return [effect for effect in effects if effect not in surplus]

    def _has_foreign_lines(self, path: str, edits: Iterable[Edit]) -> bool:
        change = self._trace.changes.get(path)
        texts = [
            str(leaf) for edit in edits for leaf in leaves(edit.step.call.arguments or edit.step.call.text)
        ]
        whole = "\n".join(texts)
        parts = {part.strip() for part in whole.split("\n") if len(part.strip()) > 1}
        added = map(str.strip, change.lines("+") if change else ())
        return any(line not in whole and not any(part in line for part in parts) for line in added)
