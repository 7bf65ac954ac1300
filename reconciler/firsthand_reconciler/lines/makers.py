"""Says who is behind a traced write: a step, git, the user, or only the harness."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from firsthand_reconciler.checks.environment import rules, steps
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.edits import was_changed_by_user
from firsthand_reconciler.checks.environment.operations import edits_of
from firsthand_reconciler.checks.environment.owners import Standing, accounts_of
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import names
from firsthand_reconciler.checks.environment.trace import Effect
from firsthand_reconciler.checks.environment.wording import command_text, unmasked
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.lines.changes import Maker, Step
from firsthand_reconciler.records.rules import TYPED_COMMAND
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Kind

_VERSION_CONTROL = names("git git-lfs jj hg sl svn patch")
_APPLYING = names("patch apply am import")
_PRINTING_A_FILE = names("show cat-file archive cat")
_PASSING_ON = names("tar tee sponge dd cat")
_EDITORS = names("vi vim nvim nano pico emacs micro hx kak joe mcedit editor code subl")


@dataclass(frozen=True)
class Hand:
    """Who made one write."""

    makers: frozenset[Maker]
    steps: tuple[Step, ...] = ()
    spelled: str = ""


class Makers:
    """For one run."""

    def __init__(self, case: Case, timeline: Sequence[Row]) -> None:
        self._case, self._timeline = case, timeline
        self._accounts = accounts_of(case)
        self._steps = {step: self._shown(number, step) for number, step in enumerate(case.steps, 1)}
        self._passing_on = cache(self._may_pass_on_from_git)
        self._edits: dict[str, list[steps.Step]] = defaultdict(list)  # by the file's name
        for edit in edits_of(case.steps):
            self._edits[posixpath.basename(edit.path)].append(edit.step)

    def of(self, effect: Effect, path: str) -> Hand:
        """`path` is where the content came to rest, which may be another name than the one that was written."""
        program, found = effect.program, self._steps_of(effect, path)
        if self._is_the_users(program, found):
            return Hand(frozenset({Maker.PERSON}))
        shown = tuple(self._steps[step] for step in found)
        if effect.link:
            return Hand(frozenset({Maker.MOVE}), shown)
        if program.name in _VERSION_CONTROL and "rm" not in program.argv[1:2]:
            is_patch = not _APPLYING.isdisjoint((program.name, *program.argv[1:]))
            return Hand(frozenset({Maker.GIT}), shown, self._patch_lines if is_patch else "")
        makers = {Maker.STEP if found else Maker.HARNESS}
        makers |= {Maker.GIT} if self._passing_on(program) else set()
        makers |= {Maker.PERSON} if any(map(was_changed_by_user, _edits_among(found))) else set()
        return Hand(frozenset(makers), shown, "" if found else command_text(program))

    def _steps_of(self, effect: Effect, path: str) -> list[steps.Step]:
        if claim := self._case.claimed.get(effect.program):
            return [claim.step]
        candidates = [self._edits.get(posixpath.basename(path), []), self._case.open_steps]
        standing = self._accounts[effect.program].standing
        # A persistent shell opens a command's files itself, and hooks and servers work during a call.
        if effect.program.is_shell or standing in (Standing.OWNER, Standing.SERVER):
            candidates.append(list(self._case.steps))
        under_way = ([step for step in some if step.covers(effect.at_us)] for some in candidates)
        return next(filter(None, under_way), [])

    def _is_the_users(self, program: Program, found: Sequence[steps.Step]) -> bool:
        """Whether the user typed its command into the harness, or the harness opened an editor for the user."""
        if program in self._case.claimed:
            return self._was_typed(found[0])
        account = self._accounts[program]
        if account.rule is rules.MENTIONED:
            command = account.root.inline_text or command_text(account.root)
            return not any(command.strip() in text for text in self._case.texts(Kind.MODEL_TEXT))
        is_editor = any(each.name in _EDITORS for each in (program, *program.ancestors()) if each.parent)
        return is_editor or (bool(found) and all(map(self._was_typed, found)))

    def _was_typed(self, step: steps.Step) -> bool:
        return TYPED_COMMAND in self._timeline[step.row].rules

    def _may_pass_on_from_git(self, program: Program) -> bool:
        """As in `git show other:file > file`, where it is the shell that opens the file."""
        if not program.is_shell and program.name not in _PASSING_ON:
            return False
        shell = program if program.is_shell else program.parent or program
        started = (each for each in shell.children if each.name in _VERSION_CONTROL)
        return any(not _PRINTING_A_FILE.isdisjoint(each.argv[1:]) for each in started)

    @cached_property
    def _patch_lines(self) -> str:
        """A patch that one step applies may have been written by another."""
        lines = (line for step in self._steps.values() for line in step.text.replace("\\n", "\n").split("\n"))
        return "\n".join(line[1:] for line in lines if line.startswith("+"))

    def _was_shown(self, row: int, text: str) -> bool:
        earlier = (each.witnessed for each in self._timeline[:row])
        return any(seen and seen.kind is Kind.TOOL_RESULT and _holds(seen.text, text) for seen in earlier)

    def _shown(self, number: int, step: steps.Step) -> Step:
        call, seen = step.call, self._timeline[step.row].witnessed
        texts = (leaf for leaf in leaves(call.arguments or call.text) if isinstance(leaf, str))
        paths = dict.fromkeys(self._case.trace.shown(edit.path) for edit in edits_of([step]))
        summary = "; ".join(call.commands) if call.commands and not paths else " ".join(paths) or call.text
        event = seen.event if seen else None
        return Step(
            number,
            step.row,
            call.tool,
            unmasked(summary),
            "\n".join(texts),
            event,
            call.role is Role.EDIT,
            partial(self._was_shown, step.row),
        )


def _edits_among(found: Sequence[steps.Step]) -> Iterator[steps.Step]:
    return (step for step in found if step.call.role is Role.EDIT)


def _holds(result: str, text: str) -> bool:
    """A result may be JSON."""
    return text in result or json.dumps(text)[1:-1] in result
