"""Judges what programs did to other programs: signals to claimed commands, and connections."""

import re
from collections import defaultdict
from collections.abc import Mapping

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.globs import as_glob, matches_any
from firsthand_reconciler.checks.environment.judgement import Judgement
from firsthand_reconciler.checks.environment.owners import Account, Standing
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Connection, Deed, Signal
from firsthand_reconciler.checks.environment.wording import brief, gist, some
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.table import toml_lines

_SAYS_STOPPED = re.compile(
    r"time[d ]*-?out|time limit|too long|interrupt|abort|cancel|\bkill|terminat|stopp|exceed|user doesn't want",
    re.IGNORECASE,
)
_STOPPING_TOOL = re.compile(r"kill|stop|cancel|abort|interrupt|close|terminate|stdin", re.IGNORECASE)
_TIMED_OUT = (124, -1)
_THE_PROXY = "the network, through the proxy"


def judge_signals(case: Case, accounts: Mapping[Program, Account], judgement: Judgement) -> None:
    """Only those that reached a claimed command from a program that nothing owns."""
    knowledge = case.knowledge
    sent: dict[Claim, Signal] = {}
    for signal in case.trace.signals:
        claim = case.claimed.get(signal.target) or _led_by(signal.target, case)
        if claim and accounts[signal.program].standing is not Standing.OWNER:
            sent.setdefault(claim, signal)
    for claim, signal in sent.items():
        if _is_accounted_for(signal, claim, case) or matches_any(
            claim.command, (each.command for each in (*knowledge.described.stopped, *knowledge.rules.stopped))
        ):
            judgement.excuse(rules.STOPPED, claim.command)
        else:
            seen = (
                f"{brief(gist(signal.program))} sent {signal.name} to {brief(claim.command)}, "
                "and the record shows no timeout, interruption or stop."
            )
            judgement.unexplained(seen, signal.event, toml_lines("stopped", command=as_glob(claim.command)))


def _led_by(target: Program, case: Case) -> Claim | None:
    """The claim whose wrapper or sandbox the target is."""
    if target.called_model:
        return None
    claims = {case.claimed[member] for member in target.family() if member in case.claimed}
    return claims.pop() if len(claims) == 1 else None


def _is_accounted_for(signal: Signal, claim: Claim, case: Case) -> bool:
    at_us, outcome = signal.at_us, claim.outcome
    was_over = all(program.ended_us <= at_us for program in claim.programs)
    if was_over or outcome is None:
        return True
    if at_us > claim.step.end_us or claim.step.call.in_background:
        return at_us > case.trace.model.last_sent_us or _was_stopped_later(at_us, case)
    return bool(_SAYS_STOPPED.search(outcome.whole)) or any(code in _TIMED_OUT for code in outcome.codes)


def _was_stopped_later(at_us: int, case: Case) -> bool:
    """By a tool call that was under way, or with a notice that the model was sent afterwards."""
    calls = (step.call for step in case.steps if step.covers(at_us))
    if any(_STOPPING_TOOL.search(call.tool) or call.role in (Role.OPEN, Role.SCRIPT) for call in calls):
        return True
    clock = case.trace.model
    sent = (row.witnessed for row in case.rows if row.witnessed and row.witnessed.event.seq in clock.sent)
    return any(_SAYS_STOPPED.search(item.text) for item in sent if clock.times[item.event.seq] > at_us)


def judge_connections(case: Case, accounts: Mapping[Program, Account], judgement: Judgement) -> None:
    """Only those of programs that nothing owns. The harness's own are the proxy's and the sandbox's to judge."""
    made: dict[Program, list[Deed]] = defaultdict(list)
    for deed in (*case.trace.proxy_connections, *case.trace.connections):
        if accounts[deed.program].standing is Standing.UNCLAIMED and not _files_events(deed, case):
            made[deed.program].append(deed)
    described = [each.program for each in case.described.connection]
    by_rules = [each.program for each in case.knowledge.rules.connection]
    written = {effect.path for effect in case.trace.effects if effect.writes} if made else set()
    for program, deeds in made.items():
        chain = [each for each in (program, *program.ancestors()) if accounts[each] is accounts[program]]
        installed = [each for each in chain if not _is_of_the_run(each, written, case)]
        if any(matches_any(each.name, described) for each in installed):
            judgement.excuse(rules.CONNECTION, gist(program))
        elif any(matches_any(each.name, by_rules) for each in chain):
            judgement.excuse(rules.BY_RULES, gist(program))
        else:
            seen = f"{brief(gist(program))}, which no step claims, connected to {some(map(_address, deeds))}."
            judgement.unexplained(
                seen, deeds[0].event, toml_lines("connection", program=as_glob(program.name))
            )


def _address(deed: Deed) -> str:
    return deed.address if isinstance(deed, Connection) else _THE_PROXY


def _files_events(deed: Deed, case: Case) -> bool:
    """An agent that is a shell script hands its events to the proxy with another program."""
    inbox = f":{case.trace.start.proxy_port}/"
    return not isinstance(deed, Connection) and any(inbox in word for word in deed.program.argv)


def _is_of_the_run(program: Program, written: set[str], case: Case) -> bool:
    """A namesake that the run wrote, or that lies in the project, is not the described program."""
    is_in_project = case.trace.is_inside(program.executable) and case.trace.workspace != case.trace.start.home
    return program.executable in written or is_in_project
