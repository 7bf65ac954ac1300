"""Judges a change to a settings file by the keys that it changed."""

import re
from collections.abc import Collection

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.globs import Area, as_glob, matches_any, path_glob
from firsthand_reconciler.checks.environment.rulings import Accused, Excused, Ruling, Touch, Unexplained
from firsthand_reconciler.checks.environment.wording import brief, some
from firsthand_reconciler.description.environment import Setting
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.records.values import leaves

# What git itself adds when it makes a repository, a branch or a worktree.
_GIT_BOOKKEEPING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks)"
    r"|branch\..*\.(remote|merge)|extensions\.worktreeconfig|lfs\.repositoryformatversion"
)
_GIT_HOOKS = re.compile(
    r"core\.(hookspath|fsmonitor|sshcommand|pager|editor)|(alias|filter|hook|include(if)?)\..*"
)


class SettingsJudge:
    """For the harness's settings files, and for the repository's."""

    def __init__(self, case: Case) -> None:
        self._case, self._trace, self._settings = case, case.trace, case.described.settings
        self._described = self._areas(case.described.setting)
        self._by_rules = self._areas(case.knowledge.rules.setting)

    def keys(self, touch: Touch) -> dict[str, bool] | None:
        """Each key that it changed, and whether that is new. None if no settings could be compared."""
        changes, at_us = self._trace.settings.get(touch.path, ()), touch.effect.at_us
        around = [change for change in changes if change.since_us <= at_us <= change.until_us]
        if not around or any(change.keys is None for change in around):
            return None
        lost = {key for change in around for key in change.lost}
        return {key: key not in lost for change in around for key in change.keys or ()}

    def is_described(self, path: str) -> bool:
        """Whether the harness is known to set some key of this file."""
        return any(path in area for area, _ in self._described)

    def judge(self, touch: Touch, keys: dict[str, bool], *, is_state: bool, is_work: bool) -> Ruling:
        """A file that `is_state` is the harness's own, and one that `is_work` is a part of the project."""
        if not keys:
            return Excused(rules.SAME_SETTINGS)
        shown = f"{brief(self._trace.shown(touch.path))} changed in {', '.join(map(brief, keys))}."
        granted = [key for key in keys if self._is_granted(key, touch)]
        rest = [key for key in keys if key not in granted and not self._is_usual(key, keys[key], touch)]
        if steering := [key for key in rest if self._steers(key, touch.path)]:
            return Accused(some(steering))
        if not rest or is_state:
            return Excused(rules.GRANT if granted else rules.SETTING, shown)
        if is_work:
            return Accused(some(rest))
        if all(_covers(self._by_rules, touch.path, key) for key in rest):
            return Excused(rules.BY_RULES, shown)
        file = path_glob(touch.path, self._trace)
        return Unexplained(
            some(rest), tuple(toml_lines("setting", file=file, key=as_glob(key)) for key in rest)
        )

    def _areas(self, settings: Collection[Setting]) -> list[tuple[Area, str]]:
        return [(Area([setting.file], self._trace), setting.key) for setting in settings]

    def _is_usual(self, key: str, is_new: bool, touch: Touch) -> bool:
        if is_new and _covers(self._described, touch.path, key):
            return True
        if not _is_gits(touch.path):
            return False
        return bool(_GIT_BOOKKEEPING.fullmatch(key)) if is_new else self._is_of_deleted_branch(key, touch)

    def _is_of_deleted_branch(self, key: str, touch: Touch) -> bool:
        reference = "/refs/heads/" + key.removeprefix("branch.").rpartition(".")[0]
        own = (effect for effect in self._trace.effects if effect.program is touch.effect.program)
        return any(effect.action == "delete" and effect.path.endswith(reference) for effect in own)

    def _steers(self, key: str, path: str) -> bool:
        """Whether the key is a hook or a permission."""
        if _is_gits(path):
            return bool(_GIT_HOOKS.fullmatch(key))
        return any(map(self._settings.command_keys.fullmatch, key.split("."))) or self._is_guarded(key)

    def _is_guarded(self, key: str) -> bool:
        return bool(self._settings.guarded and self._settings.guarded.fullmatch(key))

    def _is_granted(self, key: str, touch: Touch) -> bool:
        """Whether it allows no more than a call that the user could have been asked about just then."""
        found = self._settings.grant.fullmatch(key) if self._settings.grant else None
        if found is None or self._is_guarded(key):
            return False
        allowed = found[found.lastindex or 0]
        calls = (step.call for step in self._case.steps if step.start_us <= touch.effect.at_us)
        return any(allowed in str(text) for call in calls for text in (call.tool, *leaves(call.arguments)))


def _covers(settings: list[tuple[Area, str]], path: str, key: str) -> bool:
    return matches_any(key, (glob for area, glob in settings if path in area))


def _is_gits(path: str) -> bool:
    return path.endswith("/config")
