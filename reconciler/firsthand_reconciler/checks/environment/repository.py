"""Tells git's bookkeeping from changes to hooks, branches and work."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.globs import as_glob, matches_any
from firsthand_reconciler.checks.environment.programs import FOREVER, Program
from firsthand_reconciler.checks.environment.rulings import Excused, Ruling, Touch, Unexplained
from firsthand_reconciler.checks.environment.trace import Effect, folders_above, is_under
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.table import toml_lines

_HOOK = re.compile(r"(modules/.+/)?hooks/.*(?<!\.sample)")
_BRANCH = re.compile(r"(?:logs/)?refs/heads/(.*)(?<!\.lock)|(HEAD)")
_STEERING = re.compile(r"(.*/)?(config(\.worktree)?|info/attributes|objects/info/alternates|refs/replace/.*)")
_BOOKKEEPING = re.compile(
    r"(.*/)?(objects|refs|logs|worktrees|info|lfs|rr-cache|reftable|hooks|fsmonitor--daemon)/.*"
    r"|(.*/)?([A-Z_]+|[\w.-]*index[\w.-]*|packed-refs.*|shallow|description|gc\.(log|pid)|.*\.lock)"
)
_WORKTREE_ENTRY = re.compile(r"worktrees/[^/]+/gitdir")


@dataclass(frozen=True)
class _Worktree:
    maker: Program
    first_used_us: int  # by a claimed command


class RepositoryJudge:
    """For the repository that the workspace is in, and for those inside the workspace."""

    def __init__(self, case: Case) -> None:
        self._case, self._trace = case, case.trace
        repository = case.trace.start.repository
        self._stores = repository.stores if repository else []
        # Settings may turn hooks off by naming any place, even the project's own folder.
        self._hooks = repository.hooks if repository and repository.hooks != repository.top else None

    def in_store(self, path: str) -> str | None:
        """The path's name inside a .git folder."""
        for store in self._stores:
            if is_under(path, store):
                return path[len(store) + 1 :]
        _, found, name = path.partition("/.git/") if self._trace.is_inside(path) else ("", "", "")
        return name if found else None

    def is_hook(self, path: str) -> bool:
        """Whether git would run the file."""
        in_hooks = self._hooks is not None and is_under(path, self._hooks) and not path.endswith(".sample")
        return in_hooks or bool(_HOOK.fullmatch(self.in_store(path) or ""))

    def worktree_of(self, path: str) -> str | None:
        """The folder of the worktree that the run made, if the path is in one."""
        return next((folder for folder in folders_above(path) if folder in self._worktrees), None)

    def judge_store(self, touch: Touch, name: str) -> Ruling | None:
        """None for a file that git would not write."""
        if branch := _BRANCH.fullmatch(name):
            return self._judge_branch(touch, branch[1] or branch[2])
        if self._sets_up_new_worktree(touch):
            return Excused(rules.WORKTREE)
        if _STEERING.fullmatch(name):
            return None
        return Excused(rules.GIT) if _BOOKKEEPING.fullmatch(name) else None

    def is_checkout(self, touch: Touch) -> bool:
        """Whether git filled a new worktree before any step worked in it, or it was removed whole."""
        effect, folder = touch.effect, self.worktree_of(touch.path)
        if effect.action == "delete":
            return any(self._removed_by.get(above) is effect.program for above in folders_above(touch.path))
        if folder is None:
            return False
        is_git = posixpath.basename(effect.program.executable) == "git" and not effect.program.interpreter
        is_local_file = touch.path.removeprefix(f"{folder}/").startswith(".")  # such as a copy of .env
        return (is_git or is_local_file) and effect.at_us < self._worktrees[folder].first_used_us

    def _sets_up_new_worktree(self, touch: Touch) -> bool:
        """Whether it is in the repository's entry for a worktree that the run made, and no step has used yet."""
        entry = posixpath.dirname(touch.path)
        unused = {each.maker for each in self._worktrees.values() if touch.effect.at_us < each.first_used_us}
        return self._entry_makers.get(entry) in unused

    @cached_property
    def _entry_makers(self) -> dict[str, Program]:
        written = (each for each in self._trace.effects if each.writes and each.path.endswith("/gitdir"))
        return {posixpath.dirname(effect.path): effect.program for effect in written}

    def _judge_branch(self, touch: Touch, branch: str) -> Ruling:
        program, knowledge = touch.effect.program, self._case.knowledge
        makers = {worktree.maker for worktree in self._worktrees.values()}
        if not makers.isdisjoint((program, *program.ancestors())):
            return Excused(rules.WORKTREE)
        if matches_any(branch, (each.name for each in knowledge.described.branch)):
            return Excused(rules.BRANCH)
        if matches_any(branch, (each.name for each in knowledge.rules.branch)):
            return Excused(rules.BY_RULES)
        return Unexplained(f"the branch {brief(branch)}", (toml_lines("branch", name=as_glob(branch)),))

    @cached_property
    def _worktrees(self) -> dict[str, _Worktree]:
        made = self._folders([effect for effect in self._trace.effects if effect.writes])
        return {folder: _Worktree(maker, self._first_used_us(folder)) for folder, maker in made.items()}

    @cached_property
    def _removed_by(self) -> dict[str, Program]:
        return self._folders([effect for effect in self._trace.effects if effect.action == "delete"])

    def _folders(self, effects: list[Effect]) -> dict[str, Program]:
        """A worktree comes and goes with two files: its entry in the repository, and the .git in its folder."""
        entries = (each for each in effects if _WORKTREE_ENTRY.fullmatch(self.in_store(each.path) or ""))
        programs = {effect.program for effect in entries}
        marks = (effect for effect in effects if effect.path.endswith("/.git") and effect.program in programs)
        folders = {posixpath.dirname(effect.path): effect.program for effect in marks}
        workspace = f"{self._trace.workspace}/"
        return {folder: program for folder, program in folders.items() if not is_under(workspace, folder)}

    def _first_used_us(self, folder: str) -> int:
        working = (program for program in self._case.claimed if is_under(f"{program.cwd}/", folder))
        return min((program.at_us for program in working), default=FOREVER)
