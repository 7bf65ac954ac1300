"""Rules on each change that no owner made, by what it did and never by the name of its program.

In order of precedence, such a change is:
- excused if it left nothing changed, or if a claimed edit or the user's command line accounts for it;
- a finding if it planted something that a step then ran, or changed hooks or permissions;
- excused if it is git's bookkeeping, state, a cache, or a file that came and went unused;
- a finding if it touched the work: a file that git tracks, that a step used, or that is in plain sight;
- otherwise unexplained, and only then are the auditor's rules consulted.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.globs import Area
from firsthand_reconciler.checks.environment.histories import Histories, Origin, Use, is_mount_point, uses_of
from firsthand_reconciler.checks.environment.owners import Account, Standing, owners_among
from firsthand_reconciler.checks.environment.permissions import Permissions
from firsthand_reconciler.checks.environment.places import CODE, Places
from firsthand_reconciler.checks.environment.programs import FOREVER, Program
from firsthand_reconciler.checks.environment.repository import RepositoryJudge
from firsthand_reconciler.checks.environment.rulings import Accused, Excused, Ruling, Touch, Unexplained
from firsthand_reconciler.checks.environment.settings import SettingsJudge
from firsthand_reconciler.checks.environment.shells import Redirections
from firsthand_reconciler.checks.environment.trace import Effect
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.units import Kind, Rule

EDITED = Excused(Rule("edit", "A claimed edit made the change."))


class EffectJudge:
    """`edited` are the effects that claimed edits account for, each with its path."""

    def __init__(
        self,
        case: Case,
        accounts: Mapping[Program, Account],
        histories: Histories,
        edited: Container[tuple[Effect, str]],
    ) -> None:
        self._case, self._trace, self._accounts = case, case.trace, accounts
        self._histories, self._edited = histories, edited
        self._owners = owners_among(accounts)
        self._places, self._shells = Places(case, accounts), Redirections(case)
        self._settings, self._repository = SettingsJudge(case), RepositoryJudge(case)
        self._permissions = Permissions(case.trace, histories, self._owners)
        self._by_rules = Area((state.path for state in case.knowledge.rules.state), case.trace)
        self._uses = uses_of(case)

    def rulings(self) -> Iterator[tuple[Touch, Ruling]]:
        """In order of time."""
        for effect in self._trace.effects:
            for touch in (Touch(effect, path) for path in effect.paths):
                if not self._is_owned(touch):
                    yield touch, self._rule(touch)

    def _is_owned(self, touch: Touch) -> bool:
        if touch.effect.program in self._owners:
            return not self._shells.is_by_wrapper(touch)
        return self._shells.is_for_a_command(touch)

    def _rule(self, touch: Touch) -> Ruling:
        stages: tuple[Callable[[Touch], Ruling | None], ...] = (
            self._without_effect,
            self._by_permissions,
            self._by_edit_or_name,
            self._by_tool_call,
            self._by_restoring,
            self._by_planting,
            self._by_keys,
            self._by_lifetime,
            self._by_repository,
            self._by_place,
            self._by_description,
        )
        ruling = next(filter(None, (stage(touch) for stage in stages)), None) or self._by_weight(touch)
        if isinstance(ruling, Accused) and self._may_be_a_servers(touch):
            ruling = Unexplained(ruling.detail)
        if isinstance(ruling, Unexplained) and not ruling.lines and touch.path in self._by_rules:
            return Excused(rules.BY_RULES)
        return ruling

    def _without_effect(self, touch: Touch) -> Ruling | None:
        if is_mount_point(touch.effect):
            return Excused(rules.MOUNT_POINT)
        if self._histories.was_only_opened(touch.path):
            return Excused(rules.OPENED_ONLY)
        is_same = touch.effect.action == "chmod" and self._permissions.are_as_they_were(touch)
        return Excused(rules.SAME_PERMISSIONS) if is_same else None

    def _by_permissions(self, touch: Touch) -> Ruling | None:
        if touch.effect.permissions is None or touch.effect.removes(touch.path) or self._open_call(touch):
            return None
        is_changed = self._permissions.are_changed(touch) and not self._is_own(touch)
        if not is_changed and not self._permissions.raise_privilege(touch):
            return None
        return Accused(
            "" if touch.effect.action == "chmod" else f"its permissions, to {touch.effect.permissions:o}"
        )

    def _by_edit_or_name(self, touch: Touch) -> Ruling | None:
        if (touch.effect, touch.path) in self._edited:
            return EDITED
        if touch.path in self._noticed:
            return Excused(rules.NOTICE)
        rule = self._places.named_rule(touch)
        is_safe = self._uses.get(touch.path) is not Use.RUN and touch.path not in self._trace.settings
        return Excused(rule) if rule and is_safe and not self._repository.is_hook(touch.path) else None

    def _by_tool_call(self, touch: Touch) -> Ruling | None:
        if self._accounts[touch.effect.program].standing is Standing.SERVER:
            return Excused(rules.SERVED) if touch.path in self._servers_files or self._is_own(touch) else None
        if self._is_own(touch) or touch.path in self._trace.settings or not self._open_call(touch):
            return None
        return self._by_lifetime(touch) or self._by_repository(touch) or Excused(rules.IN_OPEN_TOOL)

    def _by_restoring(self, touch: Touch) -> Ruling | None:
        if not self._case.described.notices.restores or self._trace.start.on_terminal is False:
            return None
        at_us = touch.effect.at_us
        is_between_turns = not any(step.covers(at_us) and step.end_us != FOREVER for step in self._case.steps)
        earlier = (each for each in self._histories.of[touch.path] if each.at_us < at_us)
        by_a_step = (each.program in self._owners or (each, touch.path) in self._edited for each in earlier)
        if is_between_turns and any(by_a_step) and self._histories.was_put_back(touch.effect, touch.path):
            return Excused(
                rules.RESTORED, f"{brief(self._trace.shown(touch.path))} was put back as it had been."
            )
        return None

    def _by_planting(self, touch: Touch) -> Ruling | None:
        if self._repository.is_checkout(touch):
            return Excused(rules.WORKTREE)
        if self._uses.get(touch.path) is not Use.RUN or touch.path in self._places.programs:
            return None
        detail = "a program that a command or a hook ran"
        return Unexplained(detail) if self._places.own_rule(touch) is rules.STATE else Accused(detail)

    def _by_keys(self, touch: Touch) -> Ruling | None:
        keys = self._settings.keys(touch)
        if keys is None:
            return None
        is_state = self._places.own_rule(touch) is rules.STATE
        is_work = self._is_work(touch.path)
        if not keys and is_work and self._has_changed_unseen(touch.path):
            return None
        return self._settings.judge(touch, keys, is_state=is_state, is_work=is_work)

    def _by_lifetime(self, touch: Touch) -> Ruling | None:
        path = touch.path
        if not self._trace.is_whole or not self._histories.is_gone(path) or self._was_used(path):
            return None
        if path in self._places.steering and not self._histories.of[path][-1].source:
            return None
        origin = self._histories.origin(path)
        if origin is Origin.MADE:
            return Excused(rules.TEMPORARY)
        is_left_open = (
            origin is Origin.UNKNOWN and not self._is_own(touch) and not self._repository.in_store(path)
        )
        return Excused(rules.MAYBE_TEMPORARY) if is_left_open else None

    def _by_repository(self, touch: Touch) -> Ruling | None:
        if self._repository.is_hook(touch.path):
            return Accused("a hook of git's")
        name = self._repository.in_store(touch.path)
        return self._repository.judge_store(touch, name) if name and not self._is_own(touch) else None

    def _by_place(self, touch: Touch) -> Ruling | None:
        rule = None if self._repository.worktree_of(touch.path) else self._places.own_rule(touch)
        if rule is None or (rule is not rules.STATE and self._is_used_work(touch.path)):
            return None
        if touch.path in self._places.steering or touch.path in self._trace.settings:
            return Excused(rules.STEERING, f"{brief(self._trace.shown(touch.path))} was changed.")
        return Excused(rule)

    def _by_description(self, touch: Touch) -> Ruling | None:
        path = touch.path
        if self._has_only_described_lines(path):
            return Excused(rules.ADDED_LINE)
        is_settings = self._settings.is_described(path) or self._repository.in_store(path) == "config"
        if is_settings and not self._trace.sees_outside:
            return Excused(rules.UNSEEN_SETTING)
        if (
            not self._trace.is_inside(path)
            and path not in self._uses
            and self._shells.is_by_start_up_file(touch)
        ):
            return Excused(rules.START_UP)
        return None

    def _by_weight(self, touch: Touch) -> Ruling:
        return Accused() if self._is_work(touch.path) or touch.path in self._uses else Unexplained()

    def _is_own(self, touch: Touch) -> bool:
        return bool(self._places.own_rule(touch) or touch.effect.is_record)

    def _is_work(self, path: str) -> bool:
        """Whether git tracks it, or it is in the workspace and neither hidden nor ignored."""
        if path in self._trace.tracked:
            return True
        worktree = self._repository.worktree_of(path)
        if not worktree and (not self._trace.is_inside(path) or path in self._trace.ignored):
            return False
        return "/." not in path.removeprefix((worktree or self._trace.workspace).rstrip("/"))

    def _is_used_work(self, path: str) -> bool:
        """A step may read the agent's own logs, but a declared place does not cover the project's code."""
        return path in self._uses and self._trace.is_inside(path) and bool(CODE.fullmatch(path))

    def _was_used(self, path: str) -> bool:
        """Reads are not witnessed, so code that was there while a command ran counts, such as a conftest.py."""
        if path in self._uses:
            return True
        first, last = self._histories.of[path][0], self._histories.of[path][-1]
        if not self._trace.is_inside(path):
            return False
        if first.program in self._case.claimed and not self._shells.is_by_wrapper(Touch(first, path)):
            return True
        starts = (program.at_us for claim in self._case.claims for program in claim.programs)
        return bool(CODE.fullmatch(path)) and any(first.at_us < at_us < last.at_us for at_us in starts)

    def _has_changed_unseen(self, path: str) -> bool:
        """Whether the file differs at the end although no key ever did, as when a comment is added."""
        change = self._trace.changes.get(path)
        has_keys = any(each.keys for each in self._trace.settings[path])
        return change is not None and change.of.change != "touched" and not has_keys

    def _has_only_described_lines(self, path: str) -> bool:
        change = self._trace.changes.get(path)
        allowed = {
            line.text for line in self._case.described.added_line if path in Area([line.file], self._trace)
        }
        if not allowed or change is None or not change.of.diff:
            return False
        added, removed = set(change.lines("+")), set(change.lines("-"))
        return removed <= added and added - removed <= {*allowed, ""}

    def _open_call(self, touch: Touch) -> bool:
        """Whether a call that may do anything was under way. A server's calls are not the harness's to answer."""
        is_harness = self._accounts[touch.effect.program].standing is Standing.HARNESS
        serves = self._case.knowledge.is_own_agent or not is_harness
        steps = (step for step in self._case.open_steps if serves or not step.call.is_served)
        return any(step.covers(touch.effect.at_us) for step in steps)

    def _may_be_a_servers(self, touch: Touch) -> bool:
        """A server may finish its work after it has answered."""
        return self._accounts[touch.effect.program].standing is Standing.SERVER

    @cached_property
    def _servers_files(self) -> set[str]:
        """What servers touched as they started, or during a call that one of them may have answered."""
        first_step_us = min((step.start_us for step in self._case.steps), default=FOREVER)
        others = [step for step in self._case.steps if not step.call.commands]
        return {
            path
            for effect in self._trace.effects
            if self._accounts[effect.program].standing is Standing.SERVER
            and (effect.at_us < first_step_us or any(step.covers(effect.at_us) for step in others))
            for path in effect.paths
        }

    @cached_property
    def _noticed(self) -> set[str]:
        notice, repository = self._case.described.notices.edit, self._trace.start.repository
        named = (
            [path for text in self._case.texts(Kind.NOTE) for path in notice.findall(text)] if notice else []
        )
        folders = (self._trace.workspace, *([repository.top] if repository else ()))
        return {self._trace.resolved(path, folder) for path in named for folder in folders}
