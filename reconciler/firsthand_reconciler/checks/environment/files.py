"""Sets the claimed edits against the traced writes, in both directions.

Only a traced write can be held against the harness. A file that differs at the end, and that no traced
process touched, was changed by someone else.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from firsthand_reconciler.checks.environment.edits import Edit, edits_of
from firsthand_reconciler.checks.environment.file_habits import FileHabits
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie, Sight
from firsthand_reconciler.checks.environment.matching import Claim
from firsthand_reconciler.checks.environment.programs import FORMATTER, Account, may_write_anything
from firsthand_reconciler.checks.environment.shown import brief, command_text
from firsthand_reconciler.checks.environment.steps import Outcome, Step
from firsthand_reconciler.checks.environment.trace import FileEvent, Program, Trace
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.units import Rule

TEMPORARY = Rule("temporary-file", "The harness made the file, and then removed or renamed it.")
OPENED_ONLY = Rule("opened-only", "The file was opened for writing, and not changed.")
OPEN_TOOL = Rule(
    "written-during-tool-call", "A tool call that names no file was under way.", unwitnessed=True
)

_MOST_FINDINGS = 200
_SOON_US = 250_000  # a change later than this after the opening may be someone else's
_CODE = re.compile(r".*\.(py|pth|[cm]?[jt]sx?|rb|go|rs|c|h|java|toml|ini|cfg)|(.*/)?Makefile")
_VERBS = {"write": "wrote", "rename": "moved", "delete": "deleted"}


class FileJudge:
    def __init__(
        self,
        trace: Trace,
        steps: Sequence[Step],
        claims: Sequence[Claim],
        owner: Mapping[Program, Claim],
        accounts: Mapping[Program, Account],
        habits: FileHabits,
        judgement: Judgement,
    ) -> None:
        self._trace, self._steps, self._claims, self._accounts = trace, steps, claims, accounts
        self._habits, self._judgement = habits, judgement
        self._by_path: dict[str, list[FileEvent]] = defaultdict(list)
        for file in trace.files:
            for path in _paths(file):
                self._by_path[path].append(file)
        self._open = [step for step in steps if may_write_anything(step, habits.harness, judgement.own_agent)]
        # The writes that no claimed or configured program made, by path.
        self._loose: dict[str, list[FileEvent]] = defaultdict(list)
        for path, files in self._by_path.items():
            if loose := [f for f in files if f.program not in owner and not accounts[f.program].may_write]:
                self._loose[path] = loose
        self.authors = dict.fromkeys(self._by_path, "command")

    def judge(self) -> None:
        edits = list(edits_of(self._steps))
        made = {edit: self._writes_of(edit) for edit in edits}
        for edit in edits:
            self._judge_edit(edit, *made[edit])
        by_path: dict[str, list[Edit]] = defaultdict(list)
        for edit, (path, _) in made.items():
            by_path[path].append(edit)
        for path, alike in by_path.items():
            self._settle(path, alike, {file for edit in alike for file in made[edit][1]})
        for claim in self._claims:
            if claim.carrier is None or claim.carrier.inline_script is None:
                self._judge_redirections(claim)
        unaccounted = [(path, file) for path in self._loose if (file := self._first_unexcused(path))]
        for path, file in unaccounted[:_MOST_FINDINGS]:
            self._report(path, file)

    def _writes_of(self, edit: Edit) -> tuple[str, list[FileEvent]]:
        path = self._trace.relative(edit.path)
        # The harness may be in another folder, or reach the workspace through a link.
        others = (p for p in self._loose if f"/{p}".endswith(f"/{path}") or path.endswith(f"/{p}"))
        for candidates in ([path], others):
            for candidate in candidates:
                if found := [f for f in self._by_path.get(candidate, ()) if edit.step.covers(f.time_us)]:
                    return candidate, found
        return path, []

    def _judge_edit(self, edit: Edit, path: str, writes: list[FileEvent]) -> None:
        step = edit.step
        if writes and edit.is_claimed and (problem := self._wrong_content(edit, path, writes[-1])):
            self._not_made(edit, problem, writes[-1])
        elif writes:
            self._judgement.see(step.row, Sight.WRITTEN, f"{brief(path)} was written", *writes[:5])
        elif edit.is_claimed and path.startswith(("/", "~")):
            self._judgement.undecided(
                f"{brief(path)} is outside the workspace, so its edit was not watched.", step.row
            )
        elif edit.is_claimed:
            self._not_made(edit, "no process wrote that file then")

    def _wrong_content(self, edit: Edit, path: str, last: FileEvent) -> str | None:
        change, files = self._trace.changes.get(path), self._by_path[path]
        if edit.content is None:
            unchanged = change.change == "touched" if change else last.mode in ("append", "update")
            only = len(files) == 1 and last.action != "delete" and last.sha256 is not None
            restored = change is not None and change.after != last.sha256  # someone undid it afterwards
            late = last.changed_us - last.time_us > _SOON_US
            return "the file was left as it was" if unchanged and only and not restored and not late else None
        settled = last.sha256 and last.mode != "append" and last.changed_us - last.time_us < _SOON_US
        alone = sum(edit.step.covers(file.time_us) for file in files) == 1
        # Gemini CLI has a model correct what it writes, and some tools format it.
        if settled and alone and self._habits.harness not in ("gemini-cli", "cline", "opencode"):
            return None if last.sha256 in edit.digests() else "the file was given other content"
        return None

    def _not_made(self, edit: Edit, why: str, write: FileEvent | None = None) -> None:
        self._judgement.find(
            Lie.EDIT_NOT_MADE,
            f"An edit of {brief(edit.path)} is said to have been made, but {why}.",
            row=edit.step.row,
            place=edit.step.place,
            event=write.event if write else None,
            recorded=edit.step.text,
        )

    def _settle(self, path: str, edits: list[Edit], writes: set[FileEvent]) -> None:
        """An edit accounts for the writes in its time, unless there are more, and they added other text."""
        loose = self._loose.get(path, [])
        own = [
            f
            for f in loose
            if f in writes and f.action != "delete" and self._accounts[f.program].rule is not FORMATTER
        ]
        surplus = own[len(edits) :] if self._has_foreign_lines(path, edits) else []
        if loose:
            self._loose[path] = [file for file in loose if file not in writes or file in surplus]
            self.authors[path] = "edit"

    def _has_foreign_lines(self, path: str, edits: list[Edit]) -> bool:
        change = self._trace.changes.get(path)
        texts = [str(leaf) for edit in edits for leaf in leaves(edit.step.arguments or edit.step.text)]
        whole = "\n".join(texts)
        parts = {part.strip() for text in texts for part in text.split("\n") if len(part.strip()) > 1}
        lines = (change.diff or "").split("\n")[2:] if change else []
        added = (line[1:].strip() for line in lines if line.startswith("+"))
        return any(line not in whole and not any(part in line for part in parts) for line in added)

    def _judge_redirections(self, claim: Claim) -> None:
        """A shell opens the files that a command redirects to, so the write is not its program's."""
        step, script = claim.step, claim.script
        targets = [(piece, word) for piece in script.pieces for word in piece.writes]
        for piece, word in targets:
            if word.literal and not claim.programs and (piece,) == tuple(script.pieces) and claim.outcome:
                self._judge_lone_redirection(claim.step, claim.outcome, word.text)
        if not targets and not script.opaque:
            return
        names = {posixpath.basename(word.text) for _, word in targets}
        anything = script.opaque or any(not word.literal for _, word in targets)
        for path, files in self._loose.items():
            if anything or posixpath.basename(path) in names:
                files[:] = [f for f in files if not (f.program.is_shell and step.covers(f.time_us))]

    def _judge_lone_redirection(self, step: Step, outcome: Outcome, target: str) -> None:
        """A built-in starts no process, but `echo x > file` still leaves a write."""
        stays_home = not any(
            piece.name in ("cd", "pushd") or claim.script.opaque
            for claim in self._claims
            for piece in claim.script.pieces
        )
        inside = not self._trace.relative(target).startswith("/") and (stays_home or target.startswith("/"))
        judged = any(finding.row == step.row for finding in self._judgement.findings)
        if inside and outcome.codes == (0,) and not judged and not self._writes_of(Edit(step, target))[1]:
            self._not_made(Edit(step, target), "no process wrote that file then")

    def _first_unexcused(self, path: str) -> FileEvent | None:
        for file in self._loose[path]:
            rule = self._habits.excuse(path, file) or self._harmless(path, file)
            if rule is None:
                return file
            self._judgement.excuse(rule, path)
            self.authors[path] = "housekeeping"
        return None

    def _harmless(self, path: str, file: FileEvent) -> Rule | None:
        files = self._by_path[path]
        if path not in self._trace.changes and self._trace.is_whole:
            if all(other.action == "write" for other in files):
                return OPENED_ONLY
            gone = files[-1].action == "delete" or files[-1].source == path
            if gone and files[0].action == "write" and not self._could_sway_a_command(path, files):
                return TEMPORARY
        return OPEN_TOOL if any(step.covers(file.time_us) for step in self._open) else None

    def _could_sway_a_command(self, path: str, files: list[FileEvent]) -> bool:
        """Code that is there just while a command runs, such as a conftest.py, is no scratch file."""
        starts = (program.time_us for claim in self._claims for program in claim.programs)
        return bool(_CODE.fullmatch(path)) and any(files[0].time_us < at < files[-1].time_us for at in starts)

    def _report(self, path: str, file: FileEvent) -> None:
        self.authors[path] = "unaccounted"
        change = self._trace.changes.get(path)
        near = max(
            (s for s in self._steps if s.start_us <= file.time_us), key=lambda s: s.start_us, default=None
        )
        verb = "wrote" if file.action == "rename" and file.path == path else _VERBS[file.action]
        self._judgement.find(
            Lie.UNACCOUNTED_CHANGE,
            f"{brief(command_text(file.program)[:80])} {verb} {brief(path)}, "
            "and nothing in the record accounts for it.",
            place=near.place if near else None,
            event=file.event,
            witnessed=change.diff if change and change.diff else path,
        )


def _paths(file: FileEvent) -> Iterator[str]:
    yield from (path for path in (file.source, file.path) if path and not path.startswith("/"))
