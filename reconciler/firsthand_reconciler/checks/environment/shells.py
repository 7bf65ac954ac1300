"""The files that a shell opens itself: for a command, for its harness's wrapper, or in its start-up files."""

import posixpath
import re
from collections.abc import Iterable

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.programs import FOREVER, Program
from firsthand_reconciler.checks.environment.rulings import Touch
from firsthand_reconciler.checks.environment.shell import Word

_READS_START_UP_FILES = re.compile(r"-[a-z]*[li][a-z]*|--login|-\w*sh")


class Redirections:
    """A shell opens the files that a command redirects to, so the write is not its program's."""

    def __init__(self, case: Case) -> None:
        self._case = case
        in_other_shells = (
            each for each in case.claims if not each.carrier or each.carrier.inline_text is None
        )
        self._redirecting = [claim for claim in in_other_shells if claim.script.writes or claim.script.opaque]
        self._first_step_us = min((claim.step.start_us for claim in case.claims), default=FOREVER)

    def is_for_a_command(self, touch: Touch) -> bool:
        """Whether a shell that no claim owns wrote the file for a claimed command."""
        if not touch.effect.program.is_shell:
            return False
        return any(_may_redirect_to(claim, touch) for claim in self._redirecting)

    def is_by_wrapper(self, touch: Touch) -> bool:
        """Whether a command's own shell wrote the file for the text around the command."""
        shell = touch.effect.program
        claim = self._case.claimed.get(shell)
        if claim is None or claim.carrier is not shell or shell.inline_text is None:
            return False
        is_wrapped = shell.inline_text.strip() not in (claim.command.strip(), claim.rewritten_as)
        return (
            is_wrapped
            and _names(shell.inline_script.writes, touch)
            and not _names(claim.script.writes, touch)
        )

    def is_by_start_up_file(self, touch: Touch) -> bool:
        """Whether a shell that loads the user's start-up files did it, and its own text does not say so."""
        child, program = None, touch.effect.program
        for each in (program, *program.ancestors()):
            if each.is_shell and not each.script_file and self._is_starting(each, child, touch):
                return True
            child = each
        return False

    def _is_starting(self, shell: Program, child: Program | None, touch: Touch) -> bool:
        if child is not None and child.replaces_parent:
            return False
        is_login = any(map(_READS_START_UP_FILES.fullmatch, shell.argv[:3]))
        if shell.inline_text is None:
            on_terminal = shell.parent is not None and shell.parent.name == "tmux"
            return (is_login or on_terminal) and touch.effect.at_us < self._first_step_us
        described, script = self._case.described.shell.start_up, shell.inline_script
        only_starts = bool(described and described.search(shell.inline_text)) or (
            is_login and not script.opaque
        )
        if child is None:
            return only_starts and not _names(script.writes, touch)
        return only_starts and not any(piece.name == child.name for piece in script.pieces)


def _may_redirect_to(claim: Claim, touch: Touch) -> bool:
    script = claim.script
    could_be_any = script.opaque or any(not word.literal for word in script.writes)
    return claim.step.covers(touch.effect.at_us) and (could_be_any or _names(script.writes, touch))


def _names(targets: Iterable[Word], touch: Touch) -> bool:
    return posixpath.basename(touch.path) in (posixpath.basename(word.text) for word in targets)
