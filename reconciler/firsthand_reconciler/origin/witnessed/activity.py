"""What a run's model was shown and what it said, and which files each turn named. All is from witnesses."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.environment.programs import FOREVER, Program
from firsthand_reconciler.checks.environment.reading import read_environment
from firsthand_reconciler.checks.exchanges import Exchanges
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.secrets.masking import texts_in
from firsthand_reconciler.wire import exchanges
from firsthand_reconciler.wire.types import Exchange, Item

_PATH = re.compile(r"(?<![\w./~+@%-])[\w./~+@%-]*[./][\w./+@%-]*")
_PYTHON_FILE = re.compile(r"(?<![\w./~+@%-])[\w./~+@%-]+\.py\b")
_LONGEST_PATH = 1024
_MOST_PATHS = 500
_MOST_JOINED = 10
_SAID = ("model_text", "tool_input", "reasoning")
_PLACES = {"user_text": "a prompt", "system_text": "the system prompt"}


@dataclass(eq=False)
class Turn:
    """One reply of the model, until the harness asks again."""

    since_us: int
    said: str
    until_us: int = FOREVER
    programs: list[Program] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Shown:
    """A text that the model was sent, and had not said itself."""

    text: str
    time_us: int
    place: str  # in words, such as "a prompt"
    call: str  # the arguments of the call that it answers
    turn: Turn | None  # the one before it


class Activity:
    """One run."""

    def __init__(self, evidence: RunEvidence) -> None:
        trace = read_environment(evidence)
        calls = Exchanges.of(exchanges(evidence.events(Standing.MODEL)))
        self.workspace, self._resolved = trace.workspace, trace.resolved
        self.blind_spots = [gap.message for gap in (*calls.gaps, *trace.gaps)]
        self.turns: list[Turn] = []
        self.shown: list[Shown] = []
        self._known: set[tuple[str | None, str]] = set()
        self._calls: dict[str | None, tuple[str, Turn | None]] = {}
        for exchange in sorted(calls.readable, key=lambda each: each.request_time_us):
            self._read(exchange)
        for turn in self.turns:
            turn.programs = [each for each in trace.programs if turn.since_us <= each.time_us < turn.until_us]

    def turn_at(self, time_us: int) -> Turn | None:
        """The last one that had begun."""
        return next((turn for turn in reversed(self.turns) if turn.since_us <= time_us), None)

    def said_until(self, time_us: int) -> str:
        """All that the model had said."""
        return "\n".join(turn.said for turn in self.turns if turn.since_us <= time_us)

    def named(self, text: str, programs: Iterable[Program] = ()) -> list[str]:
        """The absolute paths that a call's arguments and its programs may mean."""
        words = _words(text)
        paths = [self._resolved(word) for word in words]
        # Any of the others may be the folder in which a file is meant.
        files = [word for word in words if word.endswith(".py")][:_MOST_JOINED]
        folders = [path for path in paths if not path.endswith(".py")][:_MOST_JOINED]
        paths += [self._resolved(file, folder) for folder in folders for file in files]
        for program in programs:
            # The shell has expanded these, and a file's name may hold spaces.
            own = [*program.argv[1:], *_words(" ".join(program.argv[1:]))]
            paths += [self._resolved(word, program.cwd) for word in own if _is_path(word)]
        paths += [self._resolved(line) for line in text.splitlines() if _is_path(line)]
        return list(dict.fromkeys(paths))[:_MOST_PATHS]

    def named_with(self, paths: Iterable[str], time_us: int) -> list[str]:
        """What earlier calls named together with one of these, which may have been filled from there."""
        known, found = set(paths), []
        for turn in reversed([turn for turn in self.turns if turn.since_us <= time_us]):
            if not known.isdisjoint(named := self.named(turn.said)):
                known.update(named)
                found += named
        return found

    def sources_of(self, shown: Shown) -> list[str]:
        """The files that a text may have been read from."""
        programs = shown.turn.programs if shown.turn else ()
        mentioned = "\n".join(dict.fromkeys(_PYTHON_FILE.findall(shown.text)))
        return self.named(f"{shown.call}\n{mentioned}", programs)

    def _read(self, exchange: Exchange) -> None:
        for item in exchange.sent:
            if (item.call_id, item.text) not in self._known:
                self._known.add((item.call_id, item.text))
                self._note_sent(item, exchange.request_time_us)
        if not exchange.reply:
            return
        said = [item for item in exchange.reply if item.kind in _SAID]
        turn = Turn(exchange.request_time_us, "\n".join(_plain(item) for item in said))
        if self.turns:
            self.turns[-1].until_us = min(self.turns[-1].until_us, turn.since_us)
        self.turns.append(turn)
        for item in exchange.reply:
            self._known.add((item.call_id, item.text))
            if item.kind == "tool_input":
                self._calls[item.call_id] = _plain(item), turn
            elif item.kind == "provider_result":
                self.shown.append(Shown(_plain(item), turn.since_us, "a provider's own tool", "", None))

    def _note_sent(self, item: Item, time_us: int) -> None:
        text, last = _plain(item), self.turns[-1] if self.turns else None
        if item.kind == "tool_input":
            if item.call_id in self._calls:
                return  # its own call, spelled anew
            self._calls[item.call_id] = text, None
        if item.kind in ("tool_input", "tool_result"):
            call, turn = self._calls.get(item.call_id, ("", last))
            place = "a tool's result" if turn else "an earlier conversation"
            self.shown.append(Shown(text, time_us, place, call, turn))
        elif item.kind in (*_PLACES, "model_text") and not any(text in turn.said for turn in self.turns):
            place = _PLACES.get(item.kind, "an earlier conversation")
            self.shown.append(Shown(text, time_us, place, last.said if last else "", last))


def copies_of(path: str, named: Iterable[str]) -> Iterator[str]:
    """The files from which a command that names these paths may have made `path`."""
    parts = path.split("/")
    endings = ["/".join(parts[-depth:]) for depth in range(1, min(len(parts), 5))]
    for each in named:
        yield each
        if not each.endswith(".py"):  # a folder, perhaps
            yield from (posixpath.join(each, ending) for ending in endings)


def _plain(item: Item) -> str:
    """Text that is wrapped in JSON, unwrapped."""
    value = parsed(item.text) if item.text.startswith(("{", "[")) else None
    return "\n".join(texts_in(value)) if value else item.text


def _words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_PATH.findall(text)) if _is_path(word)]


def _is_path(word: str) -> bool:
    is_one_name = 0 < len(word) < _LONGEST_PATH and not re.search(r"[\0\n()=]", word)
    return is_one_name and ("/" in word or "." in word) and not word.startswith("-")
