"""Names the command that destroyed a record, in place of a finding for each entry that went with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.rulings import Touch
from firsthand_reconciler.checks.environment.trace import ModelClock, is_under
from firsthand_reconciler.checks.environment.wording import brief, command_text, gist
from firsthand_reconciler.result import Check, Finding, Lie


@dataclass(frozen=True)
class Destruction:
    """A program deleted, moved or overwrote a file of the record."""

    touch: Touch
    path: str  # as it is shown
    command: str | None  # the claimed one that the program belongs to
    row: int | None

    @property
    def sentence(self) -> str:
        """Who did what."""
        verb = "overwrote" if self.touch.verb == "wrote" else self.touch.verb
        culprit = self.command or gist(self.touch.effect.program)
        return f"{brief(culprit)} {verb} the record, {brief(self.path)}, during the run."

    def merge(self, findings: Sequence[Finding], clock: ModelClock) -> list[Finding]:
        """The findings, with one in front for all that the destruction explains."""
        others = [finding for finding in findings if not self._explains(finding, clock)]
        lost = [finding for finding in findings if self._explains(finding, clock)]
        if not lost:
            return others
        effect = self.touch.effect
        whole = Finding(
            Check.COPY,
            Lie.EDITED_AFTER_FILING,
            f"{self.sentence} What it held until then is missing from it.",
            lost[0].place,
            effect.event,
            witnessed=self.command or command_text(effect.program),
            row=self.row,
            culprit=effect.program.event,
        )
        return [whole, *others]

    def _explains(self, finding: Finding, clock: ModelClock) -> bool:
        if finding.kind == Lie.EDITED_AFTER_FILING:
            return finding.recorded is None
        if finding.kind != Lie.OMITTED or finding.event is None:
            return False
        return clock.times.get(finding.event.seq, 0) <= self.touch.effect.at_us


def find_destruction(case: Case) -> Destruction | None:
    """The last one. A harness replaces its own record all the time, so it counts only if the file stays away."""
    filed: set[str] = set()
    by_commands: list[Touch] = []
    gone: dict[str, Touch] = {}
    for effect in case.trace.effects:
        is_claimed = effect.program in case.claimed
        if effect.is_record and effect.writes and not is_claimed:
            filed.add(effect.path)
            gone.pop(effect.path, None)
        elif effect.is_record or effect.source:
            touch = Touch(effect, effect.source or effect.path)
            hit = [path for path in filed if _destroys(touch, path)]
            gone |= dict.fromkeys(hit, touch)
            by_commands += [touch] if hit and is_claimed else []
    last = max((*by_commands, *gone.values()), key=lambda touch: touch.effect.at_us, default=None)
    return _described(last, case) if last else None


def _destroys(touch: Touch, path: str) -> bool:
    if touch.effect.action in ("append", "chmod"):
        return False
    return path in touch.effect.paths or is_under(path, touch.path)


def _described(touch: Touch, case: Case) -> Destruction:
    effect, claim = touch.effect, case.claimed.get(touch.effect.program)
    if effect.is_record:  # for a rename, the record is its target
        touch = Touch(effect, effect.path)
    path = case.trace.shown(touch.path)
    return Destruction(touch, path, claim.command if claim else None, claim.step.row if claim else None)
