"""Shares out a run's exchanges among the sessions of an agent that does several tasks at once.

This only chooses what is compared with what. Each exchange and each session is in exactly one part, and
every part is then checked exactly, so a wrong choice can raise an alarm but never hide a difference.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

from firsthand_reconciler.checks.conversation.comparing import filed_id
from firsthand_reconciler.checks.conversation.traffic import content_key
from firsthand_reconciler.records.threads import Turn, asked, link, parents, said, split_at_tail
from firsthand_reconciler.records.values import KINDS
from firsthand_reconciler.units import Kind, Unit
from firsthand_reconciler.wire.types import Exchange, Item

_STEPS = (Kind.USER_TEXT, Kind.MODEL_TEXT, Kind.TOOL_INPUT, Kind.TOOL_RESULT)
_NEVER = 1 << 62


@dataclass
class Part:
    """Sessions that share a conversation, and their exchanges, each with its session if that is known."""

    sessions: list[str] = field(default_factory=list)
    turns: dict[int, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _Step:
    """What is new in one exchange, as marks that a session's units have too."""

    turn: int
    asked: list[Hashable]
    said: list[Hashable]


class _Session:
    """The marks of one session's units that no exchange has used yet."""

    def __init__(self, name: str, units: Sequence[Unit]) -> None:
        self.name = name
        self.has_prompt = any(unit.kind is Kind.USER_TEXT for unit in units)
        self.unused: dict[Hashable, deque[int]] = defaultdict(deque)
        self._placed: list[tuple[int, int]] = []  # a unit's index, and the turn that used it
        responses = set()
        for index, unit in enumerate(units):
            for mark in _marks(unit.kind, unit.as_sent, filed_id(unit)) if unit.kind in _STEPS else ():
                self.unused[mark].append(index)
            if unit.response_id and unit.response_id not in responses:
                responses.add(unit.response_id)
                self.unused[unit.response_id].append(index)

    def holds(self, step: _Step) -> bool:
        """Whether it has something of both sides of an exchange."""
        has_request = not step.asked or not self.has_prompt or any(map(self.unused.get, step.asked))
        has_reply = not step.said or any(map(self.unused.get, step.said))
        return has_request and has_reply

    def shares(self, marks: Counter[Hashable]) -> int:
        return sum(min(count, len(self.unused.get(mark, ()))) for mark, count in marks.items())

    def use(self, step: _Step) -> None:
        for mark in (*step.asked, *step.said):
            if indices := self.unused.get(mark):
                self._placed.append((indices.popleft(), step.turn))

    def disorder(self, marks: Sequence[Hashable]) -> int:
        """How often its units stand in another order than these marks."""
        left = {mark: iter(self.unused.get(mark, ())) for mark in marks}
        places = [index for mark in marks for index in islice(left[mark], 1)]
        return sum(later < earlier for earlier, later in pairwise(places))

    def urgency(self, marks: Iterable[Hashable], turn: int) -> tuple[bool, int]:
        """Of sessions that hold the same steps, the one whose next step came soonest gets the earliest."""
        slot = min(self.unused[mark][0] for mark in marks if self.unused.get(mark))
        is_too_early = any(index < slot and used > turn for index, used in self._placed)
        return is_too_early, min((used for index, used in self._placed if index > slot), default=_NEVER)


def part(units: Iterable[Unit], exchanges: Sequence[Exchange]) -> list[Part]:
    """One part may have exchanges that fit no session, with the sessions that fit no exchange."""
    by_session: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        by_session[unit.session].append(unit)
    turns = [_turn(exchange) for exchange in exchanges]
    threads = _threads(turns)
    owners = _Sharing([_Session(*each) for each in by_session.items()]).owners(threads)
    joined = _Joined()
    for first, second in _shared_history(turns, threads):
        joined.join(first, second)
    for turn, owner in owners.items():
        joined.join(turn, owner)
    for idle in by_session.keys() - owners.values():
        joined.join(idle, None)
    parts: dict[Hashable, Part] = defaultdict(Part)
    for session in by_session:
        parts[joined.root(session)].sessions.append(session)
    for turn, owner in sorted(owners.items()):
        parts[joined.root(turn)].turns[turn] = owner
    return list(parts.values())


def _turn(exchange: Exchange) -> Turn:
    replies = [item for choice in exchange.choices for item in choice.items]
    return Turn(exchange.sent, replies, exchange.response_id, exchange.previous_response_id)


def _marks(kind: Kind, text: str, call_id: str | None) -> Iterator[Hashable]:
    yield content_key(kind, text)
    if call_id:
        yield kind.value, "id", call_id


def _marks_of(items: Iterable[Item]) -> list[Hashable]:
    return [mark for item in items for mark in _marks(KINDS[item.kind], item.text, item.call_id)]


def _threads(turns: Sequence[Turn]) -> list[list[_Step]]:
    """Each conversation's steps. What is sent again after the same reply is not new."""
    threads: dict[int, list[_Step]] = defaultdict(list)
    first: list[int] = []
    tails: set[Hashable] = set()
    for number, (turn, parent) in enumerate(zip(turns, parents(turns), strict=True)):
        first.append(number if parent is None else first[parent])
        tail = _marks_of(asked(split_at_tail(turn.sent)[1]))
        reply = _marks_of(said(turn.reply))
        new = [mark for mark in tail if parent is None or (parent, mark) not in tails]
        if reply:
            tails.update((parent, mark) for mark in tail)
            reply += [turn.response_id] if turn.response_id else []
        threads[first[number]].append(_Step(number, new, reply))
    return list(threads.values())


def _shared_history(turns: Sequence[Turn], threads: Sequence[Sequence[_Step]]) -> Iterator[tuple[int, int]]:
    """Pairs of turns that must be checked together: one was sent what the model said in the other."""
    first = {step.turn: thread[0].turn for thread in threads for step in thread}
    known: dict[int, set[Hashable]] = defaultdict(set)
    last_sayer: dict[Hashable, int] = {}
    for number, turn in enumerate(turns):
        yield number, first[number]
        history = set(map(link, said(turn.sent))) - known[first[number]]
        yield from ((number, last_sayer[key]) for key in history if key in last_sayer)
        reply = set(map(link, said(turn.reply)))
        known[first[number]] |= history | reply
        last_sayer |= dict.fromkeys(reply, number)


class _Sharing:
    def __init__(self, sessions: Sequence[_Session]) -> None:
        self._holders: dict[Hashable, list[_Session]] = defaultdict(list)
        for session in sessions:
            for mark in session.unused:
                self._holders[mark].append(session)

    def owners(self, threads: Sequence[Sequence[_Step]]) -> dict[int, str | None]:
        """The session of each turn. The threads whose session is surest choose first."""
        owners: dict[int, str | None] = {}
        not_held: list[_Step] = []
        for thread in sorted(threads, key=self._doubt):
            session = self._best(thread)
            owner = session.name if session else self._acquaintance(thread)
            owners |= {step.turn: owner for step in thread}
            not_held += _use(session, thread) if session else ()
        # One task may go on with another's conversation.
        for step in sorted(not_held, key=lambda step: step.turn):
            session = self._best([step])
            if session and session.holds(step):
                session.use(step)
                owners[step.turn] = session.name
        return owners

    def _closest(self, thread: Sequence[_Step]) -> tuple[int, list[_Session]]:
        """How many of a thread's marks a session has at most, and the sessions that have so many."""
        marks = Counter(_all_marks(thread))
        shared: dict[_Session, int] = {}
        most, unseen = 0, marks.total()
        # From the rarest mark on, until a session that has none of those so far could not catch up.
        for mark in sorted(marks, key=lambda mark: len(self._holders.get(mark, ()))):
            if unseen < most:
                break
            for session in self._holders.get(mark, ()):
                if session not in shared:
                    shared[session] = session.shares(marks)
                    most = max(most, shared[session])
            unseen -= marks[mark]
        return most, [session for session, count in shared.items() if count == most > 0]

    def _doubt(self, thread: Sequence[_Step]) -> tuple[bool, bool, int]:
        most, closest = self._closest(thread)
        return not any(step.said for step in thread), len(closest) != 1, -most

    def _best(self, thread: Sequence[_Step]) -> _Session | None:
        marks, (_, closest) = _all_marks(thread), self._closest(thread)
        turn = thread[0].turn
        return min(closest, key=lambda each: (each.disorder(marks), each.urgency(marks, turn)), default=None)

    def _acquaintance(self, thread: Sequence[_Step]) -> str | None:
        """For a thread that no session has room for: a second try of a request, or a side call."""
        marks = _all_marks(thread)
        # A side call's reply may be filed as a result.
        marks += [(Kind.USER_TEXT, text) for text in _reply_texts(marks)]
        sessions = {session.name: None for mark in marks for session in self._holders.get(mark, ())}
        has_reply = any(step.said for step in thread)
        return None if has_reply and len(sessions) > 1 else next(iter(sessions), None)


def _reply_texts(marks: Iterable[Hashable]) -> list[str]:
    return [mark[1] for mark in marks if isinstance(mark, tuple) and mark[0] is Kind.MODEL_TEXT]


def _all_marks(thread: Iterable[_Step]) -> list[Hashable]:
    return [mark for step in thread for mark in (*step.asked, *step.said)]


def _use(session: _Session, thread: Sequence[_Step]) -> list[_Step]:
    """Uses the session's marks, first for the answered steps that it holds. Returns the other steps."""
    not_held = []
    for step in sorted(thread, key=lambda step: not step.said):
        if session.holds(step):
            session.use(step)
        else:
            not_held.append(step)
    for step in not_held:
        session.use(step)
    return not_held


class _Joined:
    """Disjoint sets."""

    def __init__(self) -> None:
        self._above: dict[Hashable, Hashable] = {}

    def root(self, member: Hashable) -> Hashable:
        passed = []
        while member in self._above:
            passed.append(member)
            member = self._above[member]
        self._above |= dict.fromkeys(passed, member)
        return member

    def join(self, one: Hashable, other: Hashable) -> None:
        one, other = self.root(one), self.root(other)
        if one != other:
            self._above[one] = other
