"""Turns the rulings on single changes into findings, gaps and lists."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.effects import EDITED
from firsthand_reconciler.checks.environment.globs import describing_globs
from firsthand_reconciler.checks.environment.judgement import Judgement, Lie
from firsthand_reconciler.checks.environment.owners import Account, Standing
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.rulings import Accused, Excused, Ruling, Touch, Unexplained
from firsthand_reconciler.checks.environment.wording import brief, command_text, gist, some, unmasked
from firsthand_reconciler.description.table import toml_lines

_MOST_FINDINGS = 200
_WITHOUT_EFFECT = (rules.OPENED_ONLY, rules.SAME_PERMISSIONS)


@dataclass
class Tally:
    """Who changed each path, and what each program that nothing owns did."""

    authors: dict[str, str] = field(default_factory=dict)  # a path that only owners changed has none
    unclaimed: dict[Program, str] = field(default_factory=dict)


def report_changes(
    case: Case,
    accounts: Mapping[Program, Account],
    rulings: Iterable[tuple[Touch, Ruling]],
    judgement: Judgement,
) -> Tally:
    """At most one finding for a path, and one gap for a program."""
    reporter = _Reporter(case, accounts, judgement)
    for touch, ruling in rulings:
        reporter.add(touch, ruling)
    return reporter.finish()


class _Reporter:
    def __init__(self, case: Case, accounts: Mapping[Program, Account], judgement: Judgement) -> None:
        self._case, self._trace, self._accounts, self._judgement = case, case.trace, accounts, judgement
        self._accused: dict[str, tuple[Touch, Accused]] = {}
        self._unexplained: dict[Program, list[tuple[Touch, Unexplained]]] = defaultdict(list)
        self._excused: set[tuple[str, Excused]] = set()
        self._changing: set[Program] = set()
        self._tally = Tally()

    def add(self, touch: Touch, ruling: Ruling) -> None:
        root = self._accounts[touch.effect.program].root
        if isinstance(ruling, Accused):
            self._accused.setdefault(touch.path, (touch, ruling))
        elif isinstance(ruling, Unexplained):
            self._unexplained[root].append((touch, ruling))
        elif (touch.path, ruling) not in self._excused:
            self._excused.add((touch.path, ruling))
            self._excuse(touch, ruling)
        if not (isinstance(ruling, Excused) and ruling.rule in _WITHOUT_EFFECT):
            self._changing.add(root)

    def finish(self) -> Tally:
        for root, seen in self._unexplained.items():
            self._tally.authors |= {touch.path: "unexplained" for touch, _ in seen}
            self._leave_unexplained(root, seen)
        self._tally.authors |= dict.fromkeys(self._accused, "unaccounted")
        culprits: dict[Program, list[str]] = defaultdict(list)
        for touch, ruling in list(self._accused.values())[:_MOST_FINDINGS]:
            self._accuse_change(touch, ruling)
        for touch, _ in self._accused.values():
            culprits[self._accounts[touch.effect.program].root].append(self._trace.shown(touch.path))
        for account in dict.fromkeys(self._accounts.values()):
            if account.standing is Standing.UNCLAIMED:
                self._account_for(account.root, culprits[account.root])
            elif account.rule:
                self._judgement.excuse(account.rule, gist(account.root))
        return self._tally

    def _excuse(self, touch: Touch, ruling: Excused) -> None:
        if ruling is EDITED:
            self._tally.authors[touch.path] = "edit"
            return
        self._tally.authors.setdefault(touch.path, "housekeeping")
        self._judgement.excuse(ruling.rule, unmasked(self._trace.shown(touch.path)))
        if ruling.shown:
            self._judgement.show(ruling.rule, ruling.shown, touch.effect.event)

    def _account_for(self, root: Program, accused_paths: list[str]) -> None:
        if accused_paths:
            self._tally.unclaimed[root] = "unaccounted"
            self._accuse_command(root, accused_paths)
        elif root in self._unexplained:
            self._tally.unclaimed[root] = "unexplained"
        else:
            rule = rules.OWN_FILES if root in self._changing else rules.NO_EFFECT
            self._tally.unclaimed[root] = rule.name
            self._judgement.excuse(rule, gist(root))

    def _accuse_command(self, root: Program, paths: list[str]) -> None:
        self._judgement.find(
            Lie.UNACCOUNTED_COMMAND,
            f"{brief(gist(root))} ran and changed {some(paths)}, and nothing in the record accounts for it.",
            place=self._case.place_near(root.at_us),
            event=root.event,
            witnessed=command_text(root),
            culprit=root.event,
        )

    def _accuse_change(self, touch: Touch, ruling: Accused) -> None:
        change, shown = self._trace.changes.get(touch.path), unmasked(self._trace.shown(touch.path))
        detail = f" ({ruling.detail})" if ruling.detail else ""
        self._judgement.find(
            Lie.UNACCOUNTED_CHANGE,
            f"{brief(gist(touch.effect.program))} {touch.verb} {brief(shown)}{detail}, "
            "and nothing in the record accounts for it.",
            place=self._case.place_near(touch.effect.at_us),
            event=touch.effect.event,
            witnessed=(change.of.diff if change else None) or shown,
            culprit=self._accounts[touch.effect.program].root.event,
        )

    def _leave_unexplained(self, root: Program, seen: list[tuple[Touch, Unexplained]]) -> None:
        first = seen[0][0]
        verb = first.verb if all(touch.verb == first.verb for touch, _ in seen) else "changed"
        details = "; ".join(list(dict.fromkeys(ruling.detail for _, ruling in seen if ruling.detail))[:3])
        paths = some(self._trace.shown(touch.path) for touch, _ in seen)
        state = describing_globs((touch.path for touch, ruling in seen if not ruling.lines), self._trace)
        lines = [toml_lines("state", path=glob) for glob in state]
        lines += dict.fromkeys(line for _, ruling in seen for line in ruling.lines)
        self._judgement.unexplained(
            f"{brief(gist(root))} {verb} {paths}{f' ({details})' if details else ''}, which no step accounts for.",
            first.effect.event,
            "\n".join(lines),
        )
