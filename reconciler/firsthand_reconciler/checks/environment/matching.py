"""Finds the programs that ran each claimed command.

Most harnesses hand a command whole to a new shell, or split it and run it themselves: one program *carries*
it. A persistent shell, or a shell that is given the command inside more text, shows only its *pieces*.
"""

import contextlib
import re
import shlex
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from firsthand_reconciler.checks.environment.shell import Piece, Script, Word, parse
from firsthand_reconciler.checks.environment.steps import Outcome, Step
from firsthand_reconciler.checks.environment.trace import (
    FOREVER,
    MASK,
    Program,
    Trace,
    program_name,
    with_ancestors,
)

_CLOCK_SLACK_US = 1_000_000
_REMOTE = frozenset({"docker", "podman", "singularity", "apptainer", "kubectl", "ssh"})
_ALIASED_OPTION = re.compile(r"--colou?r(=\w+)?|-[iIvh]")
_GEMINI = re.compile(
    r"(?:shopt -u [a-z ]+; )?_bgpids_file=\S+\n\(\n  trap 'jobs -p > \"\$_bgpids_file\"' EXIT\n"
    r"(.*)\n\)\n__code=\$\?\nexit \$__code",
    re.DOTALL,
)
_CLAUDE_WRITES = re.compile(r"/dev/null|.*/(claude-\w+-cwd|cwd-\w+)")


@dataclass(eq=False)
class Claim:
    """That one command ran."""

    step: Step
    command: str
    spellings: tuple[str, ...]
    outcome: Outcome | None
    carrier: Program | None = None
    pieces: dict[Piece, Program] = field(default_factory=dict)
    host: Program | None = None  # a shell whose -c text holds the command among other things
    programs: list[Program] = field(default_factory=list)  # all that it accounts for directly
    on_time: bool = True

    @cached_property
    def script(self) -> Script:
        return parse(self.command)

    @property
    def may_outlast_result(self) -> bool:
        unfinished = not self.outcome or not self.outcome.codes or min(self.outcome.codes) < 0
        return self.step.in_background or unfinished


def claims_of(steps: Iterable[Step]) -> list[Claim]:
    return [
        Claim(step, command, (command, *step.asked[index : index + 1]), step.outcome(index))
        for step in steps
        for index, command in enumerate(step.commands)
        if command.strip() and not re.match(r"\s*(cd \S+ && )?apply_?patch\b", command)
    ]


def same_text(claimed: str, witnessed: str) -> bool:
    """Equal, but for what the witness masked."""
    if MASK not in witnessed:
        return claimed == witnessed
    return bool(re.fullmatch(r"[^\s;|&`]+".join(map(re.escape, witnessed.split(MASK))), claimed))


def carried_text(program: Program, harness: str | None) -> str | None:
    """The command that a program was given to run, taken out of its harness's wrapper."""
    script = program.inline_script
    if script is None:
        remote = program.name in _REMOTE and len(program.argv) > 2 and re.fullmatch(r"-l?c", program.argv[-2])
        return program.argv[-1].strip() if remote else None
    if harness == "gemini-cli" and (found := _GEMINI.fullmatch(script)):
        return found[1].strip()
    return (_evaluated(script) if harness == "claude-code" else None) or script.strip()


def _evaluated(script: str) -> str | None:
    """Claude Code's wrapper is built-ins, then `eval COMMAND`, then `pwd`."""
    pieces = parse(script).pieces if " eval " in script else []
    if [(piece.name, piece.before) for piece in pieces[-2:]] != [("eval", "&&"), ("pwd", "&&")]:
        return None
    if not only_built_ins([*pieces[:-2], pieces[-1]]):
        return None
    return _joined(pieces[-2]).removesuffix("< /dev/null").strip()


def only_built_ins(pieces: Iterable[Piece], depth: int = 0) -> bool:
    """Whether these start no program and write no file of the user's."""
    for piece in pieces:
        if not piece.is_built_in or not all(_CLAUDE_WRITES.fullmatch(word.text) for word in piece.writes):
            return False
        if piece.name == "eval" and (depth or not only_built_ins(parse(_joined(piece)).pieces, 1)):
            return False
    return True


def _joined(piece: Piece) -> str:
    return " ".join(word.text for word in piece.words[1:])


class Matcher:
    def __init__(self, trace: Trace, harness: str | None) -> None:
        self._harness = harness
        self._programs = sorted((p for p in trace.programs if p.parent), key=lambda program: program.time_us)
        self._callers = with_ancestors([program for program in trace.programs if program.called_model])
        self.owner: dict[Program, Claim] = {}  # with all that they started

    def match(self, claims: Sequence[Claim]) -> None:
        # A claim with no end could take the run of a later one that has an end.
        claims = sorted(claims, key=lambda claim: claim.step.end_us == FOREVER)
        by_text: dict[str, list[Program]] = defaultdict(list)
        for program in self._programs:
            if (text := carried_text(program, self._harness)) is not None:
                by_text[text].append(program)
        masked = [text for text in by_text if MASK in text]
        carriers = {}
        for claim in claims:
            spelled = [spelling.strip() for spelling in claim.spellings]
            texts = {*spelled, *(text for text in masked if any(same_text(s, text) for s in spelled))}
            carriers[claim] = sorted((p for text in texts for p in by_text.get(text, ())), key=_time)
            self._carry(claim, _between(carriers[claim], claim.step.start_us, claim.step.end_us))
        for claim in claims:
            if not claim.carrier:
                self._carry_late(claim, carriers[claim])
            elif self._harness == "codex" and claim.carrier.status and _was_confined(claim.carrier):
                # What fails in Codex's own sandbox may be run again outside it.
                self._carry(claim, _between(carriers[claim], claim.carrier.ended_us, claim.step.end_us))
        self._programs = [program for program in self._programs if program not in self.owner]
        defined = {name for claim in claims if not claim.carrier for name in claim.script.defines}
        for claim in claims:
            if not claim.carrier:
                claim.script.opaque |= any(piece.name in defined for piece in claim.script.pieces)
                self._match_pieces(claim)
        for claim in claims:
            if not claim.carrier:
                self._match_rest(claim)

    def _own(self, claim: Claim, program: Program) -> None:
        claim.programs.append(program)
        for member in program.family():
            self.owner.setdefault(member, claim)

    def _carry(self, claim: Claim, candidates: Iterable[Program]) -> None:
        free = [program for program in candidates if program not in self.owner]
        if not free:
            return
        # Of two that ran at once, either may be this one.
        alongside = [p for p in free if p.time_us < free[0].ended_us and not p.replaces_parent]
        codes = claim.outcome.codes if claim.outcome else ()
        chosen = (
            free[0] if free[0].status in codes else next((p for p in alongside if p.status in codes), free[0])
        )
        claim.carrier = chosen
        self._own(claim, chosen)

    def _carry_late(self, claim: Claim, candidates: list[Program]) -> None:
        step = claim.step
        if claim.may_outlast_result and claim.outcome and not claim.outcome.declined:
            self._carry(claim, _between(candidates, step.start_us, FOREVER))
        if not claim.carrier and claim.outcome and not claim.outcome.declined:
            self._carry(
                claim, _between(candidates, step.start_us - _CLOCK_SLACK_US, step.end_us + _CLOCK_SLACK_US)
            )
            claim.on_time = claim.carrier is None

    def _free(self, start_us: int, end_us: int) -> Iterable[Program]:
        return (
            program for program in _between(self._programs, start_us, end_us) if program not in self.owner
        )

    def _match_pieces(self, claim: Claim) -> None:
        step, split = claim.step, _splittings(claim.command)
        whole = [
            p for p in self._free(step.start_us, step.end_us) if any(_is_argv(p, argv) for argv in split)
        ]
        if whole and not (whole[0].parent and whole[0].parent.is_shell and len(claim.script.pieces) > 1):
            self._carry(claim, whole)
            return
        for program in self._free(step.start_us, step.end_us):
            if claim.host is None and _hosts(program, claim.command):
                claim.host = program
            unused = (piece for piece in claim.script.pieces if piece not in claim.pieces)
            if piece := next((piece for piece in unused if runs_piece(program, piece)), None):
                claim.pieces[piece] = program
                self._own(claim, program)

    def _match_rest(self, claim: Claim) -> None:
        """What a loop repeats, what a command runs without naming it, and what starts after the result."""
        step, script = claim.step, claim.script
        pieces = [piece for piece in script.pieces if script.branches or piece not in claim.pieces]
        if not script.opaque and all(piece.is_built_in for piece in pieces):
            return
        lingers = claim.may_outlast_result or any(piece.after == "&" for piece in script.pieces)
        for program in self._free(step.start_us, FOREVER if lingers else step.end_us):
            if not (program.parent and program.parent.is_shell) or program in self._callers:
                continue
            piece = next((piece for piece in pieces if runs_piece(program, piece)), None)
            if piece:
                pieces = pieces if script.branches else [other for other in pieces if other is not piece]
                claim.pieces.setdefault(piece, program)
            if piece or (
                script.opaque and step.covers(program.time_us) and _may_run_for(program.parent, claim)
            ):
                self._own(claim, program)


def _was_confined(program: Program) -> bool:
    return any(ancestor.name in ("bwrap", "codex-linux-sandbox") for ancestor in program.ancestors())


def _may_run_for(shell: Program, claim: Claim) -> bool:
    return shell is claim.host or shell.inline_script is None


def _time(program: Program) -> int:
    return program.time_us


def _between(programs: list[Program], start_us: int, end_us: int) -> list[Program]:
    return programs[bisect_left(programs, start_us, key=_time) : bisect_right(programs, end_us, key=_time)]


def _splittings(command: str) -> list[list[str]]:
    """The argument lists that an agent without a shell would make of it."""
    found = [command.split()]
    with contextlib.suppress(ValueError):
        found += [shlex.split(command)] if len(command) < 1 << 16 else []
    return [argv for argv in found if argv]


def _is_argv(program: Program, argv: Sequence[str]) -> bool:
    same_program = len(argv) == len(program.argv) and program_name(argv[0]) == program.name
    return same_program and all(map(same_text, argv[1:], program.argv[1:]))


def attempted(trace: Trace, claim: Claim) -> Program | None:
    """A try at the command's program that the kernel refused."""
    names = {program_name(argv[0]) for argv in _splittings(claim.command)}
    return next((p for p in trace.attempts if claim.step.covers(p.time_us) and p.name in names), None)


def _hosts(program: Program, command: str) -> bool:
    script, command = program.inline_script, command.strip()
    if script is None or script.count("<<") > command.count(
        "<<"
    ):  # a here-document is data, as for `bash -n`
        return False
    whole = (
        re.search(rf"(?:^|[\s;&(]){re.escape(command)}(?:$|[\s;&)])", script) if command in script else None
    )
    return bool(whole) or shlex.quote(command) + " " in script + " " or command in program.argv[3:]


def runs_piece(program: Program, piece: Piece) -> bool:
    if not piece.words or piece.name != program.name:
        return False
    words = piece.words[1:]
    given = iter(program.argv[1:])
    known = (word for word in words if not re.search(r"[$~{]", word.text) or word.literal)
    if not all(any(_spells(word, argument) for argument in given) for word in known):
        return False
    spare = len(program.argv) - 1 - len(words)
    options = program.argv[1 : 1 + max(spare, 0)]
    return not all(word.literal for word in words) or all(map(_ALIASED_OPTION.fullmatch, options))


def _spells(word: Word, argument: str) -> bool:
    return same_text(word.text, argument) or (
        not word.literal and fnmatchcase(argument, word.text.replace("**/", "*"))
    )
