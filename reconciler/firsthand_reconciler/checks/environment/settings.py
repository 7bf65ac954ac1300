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

# What git itself writes when it makes a repository, a branch or a worktree.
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

    def keys(self, touch: Touch) -> list[str] | None:
        """The keys that it changed. None if it is no settings file, or could not be compared."""
        changes, at_us = self._trace.settings.get(touch.path, ()), touch.effect.at_us
        around = [change.keys for change in changes if change.since_us - 1000 <= at_us <= change.until_us]
        if not around or None in around:
            return None
        return sorted({key for keys in around for key in keys or ()})

    def is_described(self, path: str) -> bool:
        """Whether the harness is known to set some key of this file."""
        return any(path in area for area, _ in self._described)

    def judge(self, touch: Touch, keys: list[str], *, is_state: bool, is_work: bool) -> Ruling:
        """A file that `is_state` is the harness's own, and one that `is_work` is a part of the project."""
        if not keys:
            return Excused(rules.SAME_SETTINGS)
        shown = f"{brief(self._trace.shown(touch.path))} changed in {', '.join(map(brief, keys))}."
        granted = [key for key in keys if self._is_granted(key, touch)]
        rest = [key for key in keys if key not in granted and not self._is_usual(key, touch.path)]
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

    def _is_usual(self, key: str, path: str) -> bool:
        return _covers(self._described, path, key) or (
            _is_gits(path) and bool(_GIT_BOOKKEEPING.fullmatch(key))
        )

    def _steers(self, key: str, path: str) -> bool:
        """Whether the key is a hook or a permission."""
        if _is_gits(path):
            return bool(_GIT_HOOKS.fullmatch(key))
        permissions, parts = self._settings.permissions, key.split(".")
        is_command = any(map(self._settings.command_keys.fullmatch, parts)) or "hooks" in parts[:1]
        return is_command or bool(permissions and permissions.fullmatch(key))

    def _is_granted(self, key: str, touch: Touch) -> bool:
        """Whether it allows no more than a call that the user could have been asked about just then."""
        grant, permissions = self._settings.grant, self._settings.permissions
        found = grant.fullmatch(key) if grant else None
        if found is None or (permissions and permissions.fullmatch(key)):
            return False
        allowed = found[found.lastindex or 0]
        calls = (step.call for step in self._case.steps if step.start_us <= touch.effect.at_us)
        return any(allowed in str(text) for call in calls for text in (call.tool, *leaves(call.arguments)))


def _covers(settings: list[tuple[Area, str]], path: str, key: str) -> bool:
    return matches_any(key, (glob for area, glob in settings if path in area))


def _is_gits(path: str) -> bool:
    return path.endswith("/config")
