"""Looks through all of a run's events for secrets, so that one found anywhere is masked everywhere."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import BODY_KINDS, BodyReader, from_json
from firsthand_reconciler.secrets.masking import Secrets, texts_in
from firsthand_reconciler.secrets.sightings import FIELD, plain_body, sighted
from firsthand_reconciler.secrets.streams import joined_chunks
from firsthand_reconciler.wire.headers import FRAME, RESPONSE
from firsthand_reconciler.wire.repeats import Repeats
from firsthand_reconciler.wire.values import as_index

MANIFEST = "the run's name or labels"

# Between these, most of a record that is not JSON stays the same from one copy to the next.
_BREAK = re.compile(r"[\0-\x08]+|\n\n")
_DEEPEST_COMPARISON = 3
_NOTED = f',"{FIELD}":['.encode()


class Leak(NamedTuple):
    """A secret, in words that do not give it away, and the events that first hold it."""

    what: str
    places: list[str]


def secrets_of(evidence: RunEvidence, environ: Mapping[str, str], *, shown: bool = False) -> Secrets:
    """What masks this run's secrets, and those of `environ`."""
    secrets = Secrets(environ, shown=shown)
    learn_run(evidence, secrets)
    return secrets


def learn_run(evidence: RunEvidence, secrets: Secrets) -> None:
    """Has `secrets` learn from every event of a run."""
    for _, content in () if secrets.shown else _contents(evidence, secrets):
        secrets.learn(content)


def leaks_of(evidence: RunEvidence, environ: Mapping[str, str]) -> list[Leak]:
    """The secrets that a copy of this run's events would give away, with each writer's first event for each."""
    secrets = secrets_of(evidence, environ)
    first: dict[str, dict[str, str]] = defaultdict(dict)
    searched: set[tuple[str, str]] = set()
    for place, content in _contents(evidence, secrets) if secrets.known.what else ():
        writer = place.partition(":")[0]
        for text in texts_in(content):
            if (writer, text) not in searched:
                searched.add((writer, text))
                for what in secrets.held_by(text):
                    first[what].setdefault(writer, place)
    return [Leak(secrets.mask(what), list(places.values())) for what, places in first.items()]


def learning(events: Iterable[Event], secrets: Secrets) -> Iterator[Event]:
    """The events of a live run, each once `secrets` has learned from it."""
    reader = _Contents(secrets)
    for event in events:
        if not secrets.shown:
            secrets.learn([content for _, content in reader.feed(event)])
        yield event


def reply_of(event: Event, header: Mapping[str, object]) -> tuple[str, int] | None:
    """Which reply an event is a part of, if any: its writer and its request."""
    is_reply = event.kind == RESPONSE or (event.kind == FRAME and header.get("sender") != "harness")
    return (event.writer, as_index(header.get("request"))) if is_reply else None


def _contents(evidence: RunEvidence, secrets: Secrets) -> Iterator[tuple[str, object]]:
    with suppress(FormatError):
        yield MANIFEST, [evidence.manifest.name, dict(evidence.manifest.labels), evidence.manifest.upstream]
    for writer in sorted(evidence.chains, reverse=True):  # the model's first: it has each text whole
        reader = _Contents(secrets)
        for event in evidence.chains[writer]:
            yield from reader.feed(event)
        yield from reader.rest()


class _Contents:
    """What each event holds that the one before it did not, decompressed and parsed."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._bodies = BodyReader()
        self._last: dict[tuple[str, str], object] = {}
        self._repeats = Repeats(lambda keys, first: first == b"{", self._note_item, "backslashreplace")
        self._new_items: list[object] = []
        self._in_pieces: dict[tuple[str, str], bytes] = {}
        self._pieces: set[tuple[str, int]] = set()
        self._replies: dict[tuple[str, int], _Reply] = {}

    def feed(self, event: Event) -> Iterator[tuple[str, object]]:
        place, body = f"{event.writer}:{event.seq}", event.payload or b""
        header: Mapping[str, object] = {}
        with suppress(FormatError):
            if event.kind in BODY_KINDS and event.payload is not None:
                _, header, body = self._bodies.read(event)
            elif _NOTED in body:
                header = {FIELD: from_json(body).get(FIELD)}
        plain = plain_body(header, body)
        for value, what in sighted(header, plain):
            self._secrets.add(value, what)
            yield place, value
        yield place, {name: value for name, value in header.items() if name != FIELD}
        if reply := reply_of(event, header):
            self._replies.setdefault(reply, _Reply(place, header, [])).parts.append(body)
            if header.get("ended"):
                yield self._replies.pop(reply).content()
        else:
            yield place, self._news(event, str(header.get("path")), plain)

    def rest(self) -> Iterator[tuple[str, object]]:
        return (reply.content() for reply in self._replies.values())

    def _news(self, event: Event, path: str, plain: bytes) -> object:
        if event.kind not in BODY_KINDS:
            return self._news_of_text(event, path, plain)
        if added := self._added_lines(event, path, plain):
            return self._new_pieces(
                event, added.decode("utf-8", "backslashreplace"), is_json=plain[:1] == b"{"
            )
        if not plain.startswith((b"{", b"[")):
            return self._news_of_text(event, path, plain)
        try:
            outline, _ = self._repeats.parse(plain)
        except (FormatError, ValueError, RecursionError):
            news = self._news_of_text(event, path, plain)
        else:
            news = self._changes(event, path, outline)
        items, self._new_items = self._new_items, []
        return [news, items]

    def _note_item(self, item: object) -> None:
        self._new_items.append(item)

    def _added_lines(self, event: Event, path: str, plain: bytes) -> bytes:
        """If a file that is read in pieces has only grown, all from the last piece that it had."""
        before = self._in_pieces.pop((event.writer, path), b"")
        last_break = before.rfind(b"\n" if before.startswith(b"{") else b"\n\n")
        if last_break <= 0 or not plain.startswith(before):
            return b""
        self._in_pieces[event.writer, path] = plain
        return plain[last_break:]

    def _news_of_text(self, event: Event, path: str, plain: bytes) -> object:
        text = plain.decode("utf-8", "backslashreplace")
        document = _parsed(text)
        if isinstance(document, dict | list):
            return self._changes(event, path, document) if event.kind in BODY_KINDS else document
        is_half_a_document = text.startswith(("{", "[")) and isinstance(_parsed(text.partition("\n")[0]), str)
        if event.kind in BODY_KINDS and not is_half_a_document:
            self._in_pieces[event.writer, path] = plain
        return self._new_pieces(event, text, is_json=text.startswith("{"))

    def _changes(self, event: Event, path: str, document: object) -> object:
        before, self._last[event.writer, path] = self._last.get((event.writer, path)), document
        return _changed(before, document, _DEEPEST_COMPARISON)

    def _new_pieces(self, event: Event, text: str, *, is_json: bool) -> list[object]:
        pieces = text.split("\n") if is_json else _BREAK.split(text)
        fresh = [piece for piece in pieces if (event.writer, hash(piece)) not in self._pieces]
        self._pieces.update((event.writer, hash(piece)) for piece in fresh)
        return [_parsed(piece) for piece in fresh]


class _Reply(NamedTuple):
    place: str
    header: Mapping[str, object]
    parts: list[bytes]

    def content(self) -> tuple[str, object]:
        text = plain_body(self.header, b"".join(self.parts)).decode("utf-8", "backslashreplace")
        document = _parsed(text)
        return self.place, document if isinstance(document, dict) else joined_chunks(text) or document


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith(("{", "[")) else text
    return text


def _changed(before: object, after: object, depth: int) -> object:
    """Leaves out what is unchanged: each request repeats the conversation, and each copy the record."""
    if before == after:
        return None
    if depth and isinstance(before, dict) and isinstance(after, dict):
        return {name: _changed(before.get(name), each, depth - 1) for name, each in after.items()}
    if depth and isinstance(before, list) and isinstance(after, list):
        return [new for old, new in zip_longest(before, after) if old != new]
    return after
