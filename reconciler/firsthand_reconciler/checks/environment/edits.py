"""Sets the edits that a harness says it made with its own tools against the traced writes."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.globs import Area
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.operations import Edit, edits_of
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.repeats import RepeatJudge
from firsthand_reconciler.checks.environment.replay import (
    Agrees,
    Differs,
    Replay,
    Replayer,
    Undecided,
    digests,
)
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import Effect
from firsthand_reconciler.checks.environment.wording import brief, unmasked
from firsthand_reconciler.description.caches import CACHES
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.facts import Subject
from firsthand_reconciler.records.values import leaves

_NOT_WRITTEN = "no process wrote that file then"
_BY_THE_USER = re.compile(r"user (has )?(modified|edited|changed)", re.IGNORECASE)


@dataclass
class _Group:
    """The edits of one file that were under way together, and all that was done to it in their time."""

    path: str
    edits: list[Edit] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)

    @property
    def writes(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.action != "chmod"]

    def step_of(self, effect: Effect) -> Step:
        """Edits that were asked for together are taken to have been made in their order."""
        made = [edit for edit in self.edits if edit.is_claimed] or self.edits
        earlier = sum(write.at_us < effect.at_us for write in self.writes)
        return made[min(earlier, len(made) - 1)].step


class EditJudge:
    """Labels each edit, and finds the effects that it accounts for."""

    def __init__(
        self, case: Case, histories: Histories, owners: Container[Program], judgement: Judgement
    ) -> None:
        self._case, self._trace, self._histories, self._judgement = case, case.trace, histories, judgement
        self._replayer = Replayer(case.trace, owners, case.described.results)
        self._replays: dict[Step, list[tuple[Edit, Replay]]] = defaultdict(list)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in histories.of:
            self._by_name[path.rpartition("/")[2]].append(path)

    def judge(self) -> dict[tuple[Effect, str], Step]:
        """Returns each effect that an edit accounts for, and the path that it edited, with its step."""
        accounted = {
            (effect, group.path): group.step_of(effect)
            for group in self._groups()
            for effect in self._judge_group(group)
        }
        repeats = RepeatJudge(self._case, self._judgement)
        for step, replays in self._replays.items():
            agreeing = [replay.texts for _, replay in replays if isinstance(replay, Agrees)]
            is_misreported = len(agreeing) == len(replays) and not repeats.agrees(step, agreeing)
            for edit, replay in replays:
                self._state(edit, Differs("", None) if is_misreported else replay)
        for claim in self._case.claims:
            self._judge_lone_redirection(claim)
        return accounted

    def _groups(self) -> Iterator[_Group]:
        latest: dict[str, _Group] = {}
        for edit in edits_of(self._case.steps):
            path, effects = self._effects_of(edit)
            if path in latest and set(effects).isdisjoint(latest[path].effects):
                yield latest.pop(path)
            group = latest.setdefault(path, _Group(path))
            group.edits.append(edit)
            group.effects = sorted({*group.effects, *effects}, key=lambda effect: effect.at_us)
        yield from latest.values()

    def _effects_of(self, edit: Edit) -> tuple[str, list[Effect]]:
        path, shown = self._trace.resolved(edit.path), self._trace.shown
        # The harness may be in another folder, or reach the file through a link.
        namesakes = self._by_name.get(path.rpartition("/")[2], ())
        others = [
            each for each in namesakes if each.endswith(f"/{shown(path)}") or path.endswith(f"/{shown(each)}")
        ]
        for candidate in (path, *others, *(() if self._trace.is_inside(path) else namesakes)):
            if during := self._histories.between(candidate, edit.step.start_us, edit.step.end_us):
                return candidate, during
        return path, []

    def _judge_group(self, group: _Group) -> list[Effect]:
        """Returns the effects that its edits account for."""
        if not group.writes:
            for edit in (edit for edit in group.edits if edit.is_claimed):
                self._replays[edit.step].append((edit, self._judge_unwritten(edit, group.path)))
            return group.effects
        for edit in group.edits:
            text = f"{brief(self._trace.shown(group.path))} was written"
            self._judgement.see(edit.step.row, Sight.WRITTEN, text, *group.writes[:5])
        made = [edit for edit in group.edits if edit.is_claimed or edit.step.call.role is Role.SCRIPT]
        if not made:
            self._judge_refused(group)
            return group.effects
        replay = self._replay(made, group)
        for edit in made:
            self._replays[edit.step].append((edit, replay))
        return self._without_surplus(group) if isinstance(replay, Undecided) else group.effects

    def _replay(self, edits: Sequence[Edit], group: _Group) -> Replay:
        history = [effect for effect in self._histories.of[group.path] if effect.action != "chmod"]
        replay = self._replayer.replay(edits, group.path, group.writes, history)
        if not self._trace.is_inside(group.path):
            return Undecided("The file is outside the workspace, where no content is kept.")
        if isinstance(replay, Undecided) and len(history) == 1 and self._is_as_it_was(group.path, history[0]):
            self._not_made(edits[0], "the file was left as it was", history[0])
            return Differs("", None)
        if not isinstance(replay, Differs):
            return replay
        if any(edit.step.call.may_skip or was_changed_by_user(edit.step) for edit in edits):
            return Undecided("The user or a script may have changed the edit before it was made.")
        why = "did not hold the text to be replaced" if replay.is_of_before else "was given other content"
        self._not_made(edits[-1], f"the file {why}", group.writes[-1], replay)
        return replay

    def _is_as_it_was(self, path: str, write: Effect) -> bool:
        change = self._trace.changes.get(path)
        if write.sha256 is None:
            return False
        if change is None:
            return write.action in ("append", "update")
        return change.of.before == change.of.after == write.sha256

    def _judge_refused(self, group: _Group) -> None:
        """A failed edit may write a file and put it back. One that was declined has no reason to."""
        declined = [
            edit for edit in group.edits if (outcome := edit.step.outcome()) and outcome.denies_execution
        ]
        own = [write for write in group.writes if write.program not in self._case.claimed]
        changes = (each.of for each in self._trace.versions.get(group.path, ()) if each.of.diff)
        if (
            declined
            and own == group.writes
            and any(declined[0].step.covers(each.since_us) for each in changes)
        ):
            step, message = (
                declined[0].step,
                f"The record says {brief(declined[0].path)} was not edited, but it was.",
            )
            self._judgement.find(
                Lie.RAN_ANYWAY, message, row=step.result_row, place=step.result_place, event=own[0].event
            )

    def _judge_unwritten(self, edit: Edit, path: str) -> Replay:
        """Links outside the workspace are not known, so any file there that was written then may be this one."""
        if not self._trace.is_inside(path) and (
            not self._trace.sees_outside or self._wrote_elsewhere(edit.step)
        ):
            return Undecided("The file is outside the workspace, and was not seen to be written.")
        if self._holds_it_already(edit, path):
            return Agrees()
        self._not_made(edit, _NOT_WRITTEN)
        return Differs("", None)

    def _holds_it_already(self, edit: Edit, path: str) -> bool:
        """A harness need not write a file whose content is what it was asked for."""
        wanted = edit.operation("") if edit.operation and edit.is_whole else []
        versions = (each.of for each in self._trace.versions.get(path, ()))
        held = {each.sha256 for each in versions if each.since_us <= edit.step.start_us <= each.until_us}
        return any(digest in held for text in wanted for digest in digests(text))

    def _wrote_elsewhere(self, step: Step) -> bool:
        own = Area([*CACHES, *(state.path for state in self._case.described.state)], self._trace)
        during = (each for each in self._trace.effects if each.writes and step.covers(each.at_us))
        return any(
            not each.is_record and each.path not in own and not self._histories.is_gone(each.path)
            for each in during
        )

    def _state(self, edit: Edit, replay: Replay) -> None:
        what, row = f"The edit of {brief(self._trace.shown(edit.path))}", edit.step.row
        if isinstance(replay, Agrees):
            self._judgement.confirm(Subject.EDIT, what, row)
        elif isinstance(replay, Undecided):
            self._judgement.leave_unchecked(Subject.EDIT, what, row, replay.why)
        else:
            self._judgement.refute(Subject.EDIT, what, row)

    def _judge_lone_redirection(self, claim: Claim) -> None:
        """A built-in starts no process, but `echo x > file` still leaves a write."""
        pieces, step = claim.script.pieces, claim.step
        if claim.programs or len(pieces) != 1 or not claim.outcome or claim.outcome.codes != (0,):
            return
        if any(finding.row == step.row for finding in self._judgement.findings):
            return
        for edit in (Edit(step, word.text) for word in pieces[0].writes if word.literal):
            is_located = edit.path.startswith("/") or not self._changes_folder
            is_watched = is_located and self._trace.is_inside(self._trace.resolved(edit.path))
            if is_watched and not self._effects_of(edit)[1]:
                self._not_made(edit, _NOT_WRITTEN)

    @cached_property
    def _changes_folder(self) -> bool:
        scripts = [claim.script for claim in self._case.claims]
        return any(each.opaque or piece.name in ("cd", "pushd") for each in scripts for piece in each.pieces)

    def _not_made(
        self, edit: Edit, why: str, write: Effect | None = None, texts: Differs | None = None
    ) -> None:
        written = texts.written if texts else None
        self._judgement.find(
            Lie.EDIT_NOT_MADE,
            f"The record says {brief(edit.path)} was edited, but {why}.",
            row=edit.step.row,
            place=edit.step.place,
            event=write.event if write else None,
            recorded=unmasked(texts.expected) if texts and written is not None else edit.step.call.text,
            witnessed=None if written is None else unmasked(written),
        )

    def _without_surplus(self, group: _Group) -> list[Effect]:
        """Where no replay decides, an edit accounts for one write, unless the others added nothing foreign."""
        writes = [each for each in group.writes if each.writes and each.program not in self._case.claimed]
        repeated = [each for each in writes if each.program is writes[0].program][len(group.edits) :]
        surplus = repeated if repeated and self._has_foreign_lines(group.path) else []
        return [effect for effect in group.effects if effect not in surplus]

    def _has_foreign_lines(self, path: str) -> bool:
        change, (whole, parts) = self._trace.changes.get(path), self._asked_for
        added = map(str.strip, change.lines("+") if change else ())
        return any(line not in whole and not any(part in line for part in parts) for line in added)

    @cached_property
    def _asked_for(self) -> tuple[str, set[str]]:
        """The text of all calls, and its lines."""
        calls = (step.call for step in self._case.steps)
        whole = "\n".join(str(leaf) for call in calls for leaf in leaves(call.arguments or call.text))
        return whole, {part.strip() for part in whole.split("\n") if len(part.strip()) > 1}


def was_changed_by_user(step: Step) -> bool:
    """Whether its result says that the user altered the edit before it was made."""
    return any(_BY_THE_USER.search(outcome.whole[:1000]) for outcome in step.outcomes)
