"""Finds the programs that ran each claimed command. Each claim needs a run of its own."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.outcomes import Said
from firsthand_reconciler.checks.environment.programs import FOREVER, Program, with_ancestors
from firsthand_reconciler.checks.environment.shell import Piece
from firsthand_reconciler.checks.environment.spelling import (
    carried_text,
    runs_piece,
    same_text,
    wrapped_text,
    wrappers_own,
)
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.description.environment import Shell

_SLACK_US = 1_000_000


def match(
    trace: Trace, claims: Sequence[Claim], shell: Shell, hooks: Collection[Program]
) -> dict[Program, Claim]:
    """Fills in the claims. Returns the claim that each program descends from, if it has one."""
    matcher = _Matcher(trace, shell, hooks)
    # A claim with no end, or one that was declined, could take the run of another.
    claims = sorted(claims, key=lambda claim: (claim.step.end_us == FOREVER, claim.is_denied))
    for claim in claims:
        matcher.carry_on_time(claim)
    for claim in claims:
        matcher.carry_otherwise(claim)
    rest = [claim for claim in claims if not claim.carrier]
    defined = {name for claim in rest for name in claim.script.defines}
    for claim in rest:
        claim.script.opaque |= any(piece.name in defined for piece in claim.script.pieces)
        matcher.match_pieces(claim)
    for claim in rest:
        matcher.match_rest(claim)
    return matcher.owner


class _Matcher:
    def __init__(self, trace: Trace, shell: Shell, hooks: Collection[Program]) -> None:
        self._shell = shell
        self._programs = sorted((program for program in trace.programs if program.parent), key=_time)
        self._hooks = sorted(hooks, key=_time)
        self._of_hooks = {member for hook in hooks for member in hook.family()}
        self._callers = with_ancestors(program for program in trace.programs if program.called_model)
        self._by_text: dict[str, list[Program]] = defaultdict(list)
        for program in self._programs:
            if (text := carried_text(program, shell)) is not None:
                self._by_text[text].append(program)
        self._masked = [text for text in self._by_text if MASK in text]
        self.owner: dict[Program, Claim] = {}
        # A harness that a command starts may claim its own commands, in a session of the same record.
        self._lent: set[Program] = set()

    def carry_on_time(self, claim: Claim) -> None:
        self._carry(claim, self._carriers(claim, claim.step.start_us, claim.step.end_us))

    def carry_otherwise(self, claim: Claim) -> None:
        """A second try of a command that failed, one that started late, or one that a hook rewrote."""
        step, first = claim.step, claim.carrier
        if first:
            if self._shell.retries and first.status and _was_confined(first):
                self._carry(claim, self._carriers(claim, first.ended_us, step.end_us))
            return
        if claim.outcome and not claim.outcome.declined:
            self._carry_late(claim)
        if not claim.carrier:
            self._carry_rewritten(claim)

    def match_pieces(self, claim: Claim) -> None:
        free = list(self._free(claim.step.start_us, claim.step.end_us))
        whole = list(filter(claim.spelling.is_argv_of, free))
        if whole and not (_is_under_shell(whole[0]) and len(claim.script.pieces) > 1):
            self._carry(claim, whole)
            return
        for program in (program for program in free if program not in self.owner):
            if claim.host is None and claim.spelling.is_hosted_by(program):
                claim.host = program
            if piece := _piece_of(
                program, (piece for piece in claim.script.pieces if piece not in claim.pieces)
            ):
                claim.pieces[piece] = program
                self._own(claim, program)

    def match_rest(self, claim: Claim) -> None:
        """What a loop repeats, what a command runs without naming it, and what starts after the result."""
        step, script = claim.step, claim.script
        pieces = [piece for piece in script.pieces if script.branches or piece not in claim.pieces]
        if claim.carrier or (not script.opaque and all(piece.is_built_in for piece in pieces)):
            return
        lingers = claim.may_outlast_result or any(piece.after == "&" for piece in script.pieces)
        for program in filter(
            _is_under_shell, self._free(step.start_us, FOREVER if lingers else step.end_us)
        ):
            piece = None if program in self._callers else _piece_of(program, pieces)
            if piece:
                pieces = [other for other in pieces if script.branches or other is not piece]
                claim.pieces.setdefault(piece, program)
            if piece or self._may_run_unnamed(claim, program):
                self._own(claim, program)

    def _may_run_unnamed(self, claim: Claim, program: Program) -> bool:
        shell = program.parent
        is_its_shell = shell is not None and (shell is claim.host or shell.inline_text is None)
        is_possible = claim.script.opaque and claim.step.covers(program.at_us)
        return is_possible and is_its_shell and program not in self._callers

    def _carriers(self, claim: Claim, start_us: int, end_us: int) -> list[Program]:
        spelled = {text.strip() for text in claim.texts}
        masked = {text for text in self._masked if any(same_text(each, text) for each in spelled)}
        runs = (_between(self._by_text.get(text, []), start_us, end_us) for text in spelled | masked)
        return sorted((program for programs in runs for program in programs), key=_time)

    def _free(self, start_us: int, end_us: int) -> Iterator[Program]:
        return (
            program for program in _between(self._programs, start_us, end_us) if program not in self.owner
        )

    def _own(self, claim: Claim, program: Program) -> None:
        claim.programs.append(program)
        is_wrapped = self._shell.evaluates and wrapped_text(program, self._shell) is not None
        others = wrappers_own(program, claim.script) if is_wrapped else ()
        spared = {member for other in others for member in other.family()}
        members = [member for member in program.family() if member not in spared and self._is_free(member)]
        self.owner |= dict.fromkeys(members, claim)
        self._lent.difference_update(members)
        self._lent.update(_under_harnesses(program).intersection(members))

    def _is_free(self, program: Program) -> bool:
        return program not in self.owner or program in self._lent

    def _carry(self, claim: Claim, candidates: Iterable[Program]) -> None:
        free = list(filter(self._is_free, candidates))
        if not free:
            return
        # Of two that ran at once, either may be this one.
        first = free[0]
        alongside = [other for other in free if other.at_us < first.ended_us and not other.replaces_parent]
        codes = claim.outcome.codes if claim.outcome else ()
        claim.carrier = next((each for each in (first, *alongside) if each.status in codes), first)
        self._own(claim, claim.carrier)

    def _carry_late(self, claim: Claim) -> None:
        step = claim.step
        if claim.may_outlast_result:
            self._carry(claim, self._carriers(claim, step.start_us, FOREVER))
        if not claim.carrier:
            self._carry(claim, self._carriers(claim, step.start_us - _SLACK_US, step.end_us + _SLACK_US))
            claim.on_time = claim.carrier is None

    def _carry_rewritten(self, claim: Claim) -> None:
        hooks = _between(self._hooks, claim.step.start_us, claim.step.end_us)
        if not hooks or not claim.outcome or claim.outcome.said is Said.NOT_RUN:
            return
        later = self._free(hooks[0].at_us, claim.step.end_us)
        shells = [program for program in later if program not in self._of_hooks and program.inline_text]
        if self._shell.wrapper or self._shell.evaluates:
            shells = [program for program in shells if wrapped_text(program, self._shell)]
        else:
            shells = [program for program in _without_nested(shells) if not _opens_a_shell(program)][-1:]
        words = set(claim.command.split())
        shells.sort(key=lambda program: -len(words.intersection(self._text(program).split())))
        self._carry(claim, shells[:1])
        claim.rewritten_as = self._text(claim.carrier) if claim.carrier else None

    def _text(self, program: Program) -> str:
        return carried_text(program, self._shell) or ""


def _under_harnesses(program: Program) -> set[Program]:
    harnesses = (member for member in program.family() if member.wrote_record and member.called_model)
    return {below for harness in harnesses for child in harness.children for below in child.family()}


def _without_nested(shells: list[Program]) -> list[Program]:
    """Those that got their text from the harness. A wrapper hands its process on, and a command forks."""
    known = set(shells)
    return [
        shell
        for shell in shells
        if not any(above in known and above.process != shell.process for above in shell.ancestors())
    ]


def _opens_a_shell(program: Program) -> bool:
    return any(child.replaces_parent and child.is_waiting_shell for child in program.children)


def _piece_of(program: Program, pieces: Iterable[Piece]) -> Piece | None:
    return next((piece for piece in pieces if runs_piece(program, piece)), None)


def _is_under_shell(program: Program) -> bool:
    return program.parent is not None and program.parent.is_shell


def _was_confined(program: Program) -> bool:
    return any(above.name == "bwrap" or above.name.endswith("-sandbox") for above in program.ancestors())


def _time(program: Program) -> int:
    return program.at_us


def _between(programs: list[Program], start_us: int, end_us: int) -> list[Program]:
    return programs[bisect_left(programs, start_us, key=_time) : bisect_right(programs, end_us, key=_time)]
