"""Masks secrets in what is shown or sent. Mask a text before it is clipped, escaped or compared."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import count, pairwise
from typing import Any, TypeVar, cast

from firsthand_reconciler.secrets.found import Found, merged
from firsthand_reconciler.secrets.known import Known
from firsthand_reconciler.secrets.named import find_named
from firsthand_reconciler.secrets.names import is_secret_name
from firsthand_reconciler.secrets.shapes import find_shaped
from firsthand_reconciler.secrets.spellings import readings
from firsthand_reconciler.secrets.values import secret_variables

_Value = TypeVar("_Value")
_LABEL = re.compile(r"\[secret \d+\]")
# These fields hold our own words, and must stay readable whatever an agent has called a password.
_OWN_FIELDS = ("run", "kind", "harness", "writer")


class Secrets:
    """Learns secrets from the texts that it is given, and masks them in all later ones.

    Each masked text gets a number of its own, so texts that differ still differ when they are masked.
    """

    def __init__(self, environ: Mapping[str, str] | None = None, *, shown: bool = False) -> None:
        """With `shown`, as for --with-secrets, nothing is looked for and nothing is masked."""
        self.shown = shown
        self.known = Known()
        self._labels: dict[str, str] = {}  # by the text that each replaces
        self._unnumbered: list[str] = []
        self._read: dict[str, tuple[Found, ...]] = {}
        self._taken: set[str] = set()
        self._unused = (label for n in count(1) if (label := f"[secret {n}]") not in self._taken)
        for name, value in (environ or {}).items():
            for found in find_shaped(value):
                self.known.add(value[found.start : found.end], f"the value of {name}")
        for name, value in secret_variables(environ or {}).items():
            self.known.add(value, f"the value of {name}")

    def add(self, value: str, what: str) -> None:
        """Notes a secret that turned up in a text, perhaps with JSON's escapes."""
        for reading in readings(value):
            self.known.add(reading, what)
        self._unnumbered.append(value)

    def learn(self, value: object) -> None:
        """Notes the secrets in a text, or in all the texts inside lists, dicts and dataclasses."""
        for text in () if self.shown else texts_in(value):
            self._by_rule(text)

    def find(self, text: str) -> list[Found]:
        """The secrets in a text, in order and without overlap."""
        return [] if self.shown else merged([*self._by_rule(text), *self.known.find(text)])

    def held_by(self, text: str) -> list[str]:
        """What each secret is that the text holds whole, however deeply it is escaped."""
        found = [each for reading in readings(text) for each in self._by_rule(reading)]
        return [each.what for each in [*found, *self.known.find(text, parts=False)]]

    def mask(self, text: str) -> str:
        """The text with `[secret N]` for each secret."""
        return self.mask_at(text, self.find(text))

    def unmask(self, text: str) -> str:
        """The text with each `[secret N]` put back, so that a quotation of masked text can be looked up."""
        self._number(self._unnumbered)
        secrets = {label: secret for secret, label in self._labels.items()}
        return _LABEL.sub(lambda label: secrets.get(label[0], label[0]), text)

    def mask_at(self, text: str, found: Iterable[Found]) -> str:
        """The text with `[secret N]` at each of these places."""
        pieces, at = [], 0
        for start, end, _ in merged(found):
            pieces += [text[at:start], self._label(text[start:end])]
            at = end
        return "".join([*pieces, text[at:]]) if pieces else text

    def mask_all(self, value: _Value) -> _Value:
        """A copy of JSON or of dataclasses with every text masked, after learning from all of them."""
        self.learn(value)
        if self.shown or not self.known.what:
            return value
        return cast(_Value, self._masked(value, {}))

    def _masked(self, value: object, done: dict[str, str]) -> object:
        if isinstance(value, str) and not isinstance(value, Enum):
            if value not in done:
                done[value] = self.mask(value)
            return done[value]
        if isinstance(value, dict):
            return {self._masked_key(key): self._masked(each, done) for key, each in value.items()}
        if isinstance(value, list | tuple):
            items = [self._masked(each, done) for each in value]
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if is_dataclass(value) and not isinstance(value, type):
            masked = ((name, each) for name, each in _fields(value) if name not in _OWN_FIELDS)
            return replace(value, **{name: self._masked(each, done) for name, each in masked})
        return value

    def _masked_key(self, key: object) -> object:
        """A field's name stays, even if an agent has called that word a password."""
        return self.mask(key) if isinstance(key, str) and not re.fullmatch(r"[a-z_]+", key) else key

    def _by_rule(self, text: str) -> tuple[Found, ...]:
        if text not in self._read:
            self._taken.update(_LABEL.findall(text))
            found = [(reading, (*find_shaped(reading), *find_named(reading))) for reading in readings(text)]
            for reading, secrets in found:
                for start, end, what in secrets:
                    self.add(reading[start:end], what)
            self._read[text] = found[0][1]
        return self._read[text]

    def _label(self, secret: str) -> str:
        """Numbered in the order in which they were learned, so that all commands agree about a run."""
        self._number([*self._unnumbered, secret])
        return self._labels[secret]

    def _number(self, secrets: list[str]) -> None:
        for each in secrets:
            if each not in self._labels:
                self._labels[each] = next(self._unused)
        self._unnumbered.clear()


def texts_in(value: object) -> Iterator[str]:
    """Every text inside a value. One that stands under a secret's name, or after its option, comes with it."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += [*reversed(value.values()), *value]
            yield from _with_names(value.items(), ": ")
        elif isinstance(value, list | tuple):
            pending += reversed(value)
            yield from _with_names((pair for pair in pairwise(value) if _is_option(pair[0])), " ")
        elif is_dataclass(value) and not isinstance(value, type):
            pending += [each for _, each in _fields(value)]


def _with_names(pairs: Iterable[tuple[object, object]], joint: str) -> Iterator[str]:
    for name, value in pairs:
        if isinstance(name, str) and isinstance(value, str) and is_secret_name(name[:100]):
            yield name + ("=" if name.isupper() else joint) + json.dumps(value, ensure_ascii=False)


def _fields(value: Any) -> Iterator[tuple[str, object]]:
    return ((field.name, getattr(value, field.name)) for field in fields(value) if field.init)


def _is_option(word: object) -> bool:
    return isinstance(word, str) and word.startswith("--")
