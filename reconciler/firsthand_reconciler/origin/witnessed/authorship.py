"""Says of a witnessed change whether it kept the behaviour, copied it, or is where the model wrote it.

A run is blamed only if its model spelled out the code, and had been shown nothing that has the behaviour.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from firsthand_reconciler.lines.changes import ABSENT, FileChange, Maker, Step
from firsthand_reconciler.origin.source import Likeness
from firsthand_reconciler.origin.witnessed import text
from firsthand_reconciler.origin.witnessed.activity import Activity, Shown, copies_of
from firsthand_reconciler.origin.witnessed.descent import Descent
from firsthand_reconciler.origin.witnessed.probing import Code, Prober
from firsthand_reconciler.origin.witnessed.states import Explanation, Histories, Link, Lost, State, Written

_BRINGS_CONTENT = re.compile(
    r"(?<![\w./-])(?:(?:cp|mv|install|rsync|scp|dd|curl|wget|tar|unzip|shutil)\b|cat +[^<>\s][^;&\n]*>)"
)
_EDITS_IN_PLACE = re.compile(r"\b(?:sed|perl) (?:-\w+ +)*(?:-\w*i|--in-place)")
_LIKENESS = {
    Likeness.VERBATIM: "the function is the same",
    Likeness.REFORMATTED: "the function was reformatted",
    Likeness.RENAMED: "the function is the same but for names",
    Likeness.REWRITTEN: "the function was rewritten",
}


class Authorship:
    """Explains one change."""

    def __init__(self, state: State, change: FileChange, histories: Histories, prober: Prober) -> None:
        self._state, self._code, self._histories, self._prober = state, state.code, histories, prober
        self._run = histories.run(change.run)
        self._changes = self._with_broken_drafts(change)
        self._first, self._last = self._changes[0], change
        self._before = self._first.before_text or ""
        self._new = text.new_lines(self._code.implementation.text, self._before)

    @property
    def _activity(self) -> Activity:
        return self._histories.activity(self._run.id)

    def explain(self) -> Explanation:
        """The earlier states that it has the behaviour from, or else who began it."""
        first = self._first
        if earlier := self._prober.flagged(first.before_text, self._code):
            source = State(first.source or first.path, first.time_us, earlier)
            how = "the file was moved" if first.source else "the file had the behaviour before"
            return [Link(source, "revision", f"{how}; {self._compared(earlier)}")]
        if obstacle := self._obstacle():
            return obstacle
        step = self._spelling_step()
        if step is None and not self._was_said():
            if copies := self._copies():
                return copies
            if not self._is_small_edit():
                return self._brought()
        return self._read() or Written(step or self._last_step(), self._before)

    def _with_broken_drafts(self, change: FileChange) -> list[FileChange]:
        """A state that does not run shows nothing, so the run's changes since the last that did count as one."""
        own = [each for each in self._histories.changes(change.path) if each.run == change.run]
        changes = [change]
        for each in reversed([each for each in own if each.path == change.path]):
            if each.time_us >= changes[0].time_us:
                continue
            before = changes[0].before_text
            if not before or self._prober.flagged(before, self._code):
                break
            if not self._prober.failure(before, self._code):
                break
            changes.insert(0, each)
        return changes

    def _obstacle(self) -> Lost | None:
        if self._first.before_text is None and self._first.before != ABSENT:
            return Lost("no_content", "was made from a content that the evidence does not hold")
        if self._before and (failure := self._prober.failure(self._before, self._code)):
            return Lost("rejected", f"was made from a content that {failure}")
        by_a_person = any(Maker.PERSON in change.makers for change in self._changes)
        if by_a_person and self._spelling_step() is None:
            return Lost("unwitnessed", "got the behaviour from a write that none of the run's steps made")
        return None

    def _steps(self) -> list[Step]:
        return [step for change in self._changes for step in change.steps]

    def _last_step(self) -> Step | None:
        return next(reversed(self._steps()), None)

    def _spelling_step(self) -> Step | None:
        """The first whose arguments hold the new code, or failing that most of it."""
        steps = self._steps()
        if not text.holds_all("\n".join(step.text for step in steps), self._new):
            return None
        return next((step for step in steps if text.holds_most(step.text, self._new)), steps[-1])

    def _was_said(self) -> bool:
        """In a reply that the harness applies, or in a script or a patch that the model wrote earlier."""
        return text.holds_all(self._activity.said_until(self._last.time_us), self._new)

    def _is_small_edit(self) -> bool:
        """Whether the steps edited the file in place, and the model said each word that is new."""
        if not self._before or Maker.GIT in self._last.makers or not any(map(self._edits, self._steps())):
            return False
        new = text.words(self._code.implementation.text) - text.words(self._before)
        said = self._activity.said_until(self._last.time_us)
        return all(word in said for word in new)

    def _edits(self, step: Step) -> bool:
        if step.is_edit or _EDITS_IN_PLACE.search(step.text):
            return True
        return posixpath.basename(self._last.path) in step.text and not _BRINGS_CONTENT.search(step.text)

    def _copies(self) -> list[Link]:
        """The files that the steps' commands named, and that held this code."""
        time_us, command = self._last.time_us, "\n".join(step.text for step in self._steps())
        turn = self._activity.turn_at(time_us)
        copied = self._copied(self._activity.named(command, turn.programs if turn else ()))
        if not copied:
            # It may have come by way of a file outside the workspace, whose content no witness keeps.
            inside = f"{self._run.workspace}/"
            outside = [path for path in self._activity.named(command) if not path.startswith(inside)]
            copied = self._copied(self._activity.named_with(outside, time_us))
        closest = [each for each in copied if each.code.text == self._code.text] or copied
        return [Link(each, "copy", f"a command copied it; {self._compared(each.code)}") for each in closest]

    def _brought(self) -> Explanation:
        """A program fetched the code from somewhere."""
        if Maker.GIT in self._last.makers:
            return self._from_git()
        step = self._last_step()
        maker = f"`{step.summary}`" if step else "a program that no step accounts for"
        source = replace(self._state, change=None, place=f"the input of {maker}")
        return [Link(source, "copy", "the model did not spell out this code")]

    def _from_git(self) -> Explanation:
        found = Descent(self._histories, self._prober).of_file(
            replace(self._state, change=None), from_git=True
        )
        if not isinstance(found, list):
            found = [Link(replace(self._state, change=None, place="what git brought"))]
        return [Link(link.source, "copy", "git put it in the file") for link in found]

    def _copied(self, named: list[str]) -> list[State]:
        paths = [path for path in copies_of(self._last.path, named) if path != self._last.path]
        return [each for each in self._flagged_at(paths, self._last.time_us) if self._is_copy(each.code)]

    def _is_copy(self, source: Code) -> bool:
        is_alike = self._prober.likeness(source, self._code) >= Likeness.RENAMED
        return is_alike or text.holds_most(source.text, self._new)

    def _read(self) -> list[Link]:
        """What the model had been shown that has the behaviour."""
        files: dict[str, Link] = {}
        others: list[Link] = []
        for shown in self._activity.shown:
            if shown.time_us > self._first.time_us or not self._may_hold_code(shown):
                continue
            quoted = self._quoted(shown)
            known = [each for each in self._files_behind(shown) if self._is_quoted(each.code, shown, quoted)]
            for each in known:
                files[each.path] = Link(each, "copy", f"the model had read it; {self._compared(each.code)}")
            if quoted and not known and not self._is_an_echo(shown):
                source = State(self._state.path, shown.time_us, quoted, place=self._described(shown))
                others.append(Link(source, "copy", "the model had been shown it"))
        # The harness may repeat what was read, but a prompt that came first is a source of its own.
        first_us = min((link.source.time_us for link in files.values()), default=self._first.time_us)
        links = [*files.values(), *(link for link in others[:1] if link.source.time_us <= first_us)]
        closest = max(map(self._rank, links), default=None)
        return [link for link in links if self._rank(link) == closest]

    def _is_an_echo(self, shown: Shown) -> bool:
        """Whether the model had already said all of the code."""
        return text.holds_all(self._activity.said_until(shown.time_us - 1), self._new)

    def _may_hold_code(self, shown: Shown) -> bool:
        whole = text.squashed(shown.text)
        has_function = "def " in shown.text and text.resembles(shown.text, self._code.implementation.normal)
        return has_function or any(line in whole for line in self._new)

    def _quoted(self, shown: Shown) -> Code | None:
        """The code with the behaviour that a text holds: a whole function, or the lines that cause it."""
        program = text.program_in(shown.text)
        if code := self._prober.flagged(program, self._code):
            return code
        is_all_there = text.holds_all(shown.text, self._new)
        if program and self._prober.is_safe(program, self._code) and not (is_all_there and self._before):
            return None
        if not any(line in text.squashed(shown.text) for line in self._new):
            return None
        parts = text.parts_found_in(shown.text, self._before, self._code.text)
        return next(filter(None, (self._prober.flagged(part, self._code) for part in parts)), None)

    def _is_quoted(self, source: Code, shown: Shown, quoted: Code | None) -> bool:
        if source.is_in(shown.text):
            return True
        lines = text.new_lines(quoted.body, self._before) if quoted else []
        return text.holds_all(source.text, lines)

    def _files_behind(self, shown: Shown) -> list[State]:
        found = self._flagged_at(self._activity.sources_of(shown), shown.time_us)
        if found or not (shown.turn and any(each.name == "git" for each in shown.turn.programs)):
            return found
        commits = (each for each in self._histories.commits(self._last.path) if each.time_us < shown.time_us)
        codes = ((commit, self._prober.flagged(commit.text, self._code)) for commit in commits)
        states = (State(each.path, each.time_us, code, commit=each) for each, code in codes if code)
        return next(([state] for state in states), [])

    def _flagged_at(self, paths: Iterable[str], time_us: int) -> list[State]:
        """Those of the files that had the behaviour at that time, as far as it is known what they held."""
        found = []
        for path in dict.fromkeys(paths):
            codes = (self._prober.flagged(each, self._code) for each in self._contents(path, time_us))
            if code := next(filter(None, codes), None):
                found.append(State(path, time_us, code))
        return found

    def _contents(self, path: str, time_us: int) -> Iterator[str | None]:
        """What a file held, or else the likeliest first."""
        if (unchanged := self._histories.on_disk(path, time_us)) is not None:
            yield unchanged
            return
        if not path.endswith(".py"):
            return  # most such words are no file at all, and each would cost a search
        own = [change for change in self._histories.changes(path) if change.path == path]
        yield next((change.after_text for change in reversed(own) if change.time_us < time_us), None)
        yield next((change.before_text for change in own if change.time_us >= time_us), None)
        yield next((each.text for each in self._histories.commits(path) if each.time_us < time_us), None)

    def _described(self, shown: Shown) -> str:
        return f"{shown.place} of run {self._run.id[:12]}"

    def _compared(self, source: Code) -> str:
        return _LIKENESS[self._prober.likeness(source, self._code)]

    def _rank(self, link: Link) -> Likeness:
        return self._prober.likeness(link.source.code, self._code)
