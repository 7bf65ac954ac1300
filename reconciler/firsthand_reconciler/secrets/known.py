"""Finds secrets that are already known wherever they come back, whole or in part."""

from collections import defaultdict
from collections.abc import Iterator

from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.spellings import encodings, spellings

# A text is probed every few characters for a gram of some secret, so the time does not grow with their number.
_GRAM = 4
_STRIDE = 3
_SHORTEST = _GRAM + _STRIDE - 1  # a shorter secret is masked only where a rule finds it
_SHORTEST_PART = 12
_ELLIPSES = ("…", "...")
# These bound the memory that a log full of tokens takes.
_GRAMS_AT_EACH_END = 64
_MOST_ENCODED = 200
_MOST_PER_GRAM = 64  # keys of one issuer share a prefix, and their other grams still find them


class Known:
    """A growing set of secrets."""

    def __init__(self) -> None:
        self.what: dict[str, str] = {}  # by value
        self._grams: defaultdict[str, list[tuple[str, int, str]]] = defaultdict(list)

    def add(self, value: str, what: str) -> None:
        """From now on `find` finds the value in each of its spellings."""
        if value in self.what:
            return
        self.what[value] = what
        forms = encodings(value) if len(self.what) <= _MOST_ENCODED else ()
        encoded = (form for form in forms if len(form) >= _SHORTEST_PART)
        for spelling in {*spellings(value), *encoded} if len(value) >= _SHORTEST else ():
            starts = range(len(spelling) - _GRAM + 1)
            for at in {*starts[:_GRAMS_AT_EACH_END], *starts[-_GRAMS_AT_EACH_END:]}:
                holders = self._grams[spelling[at : at + _GRAM]]
                if len(holders) < _MOST_PER_GRAM:
                    holders.append((spelling, at, what))

    def find(self, text: str, *, parts: bool = True) -> Iterator[Found]:
        """With `parts`, also what is left of a secret that was cut, wrapped or slightly changed."""
        probes = range(0, len(text), _STRIDE) if self._grams else ()
        covered = 0
        for probe in [at for at in probes if text[at : at + _GRAM] in self._grams]:
            if probe + _GRAM > covered:
                for found in self._at(text, probe, parts):
                    covered = max(covered, found.end)
                    yield found

    def _at(self, text: str, probe: int, parts: bool) -> list[Found]:
        laid = [
            (spelling, probe - at, what) for spelling, at, what in self._grams[text[probe : probe + _GRAM]]
        ]
        found = [
            Found(origin, origin + len(spelling), what)
            for spelling, origin, what in laid
            if origin >= 0 and text.startswith(spelling, origin)
        ]
        for spelling, origin, what in laid if parts and not found else ():
            start, end = _common(text, probe, spelling, origin)
            if _is_telling(text, start, end, spelling):
                found.append(Found(start, end, what))
        return found


def _common(text: str, probe: int, spelling: str, origin: int) -> tuple[int, int]:
    """The stretch around `probe` in which the text agrees with a secret that is laid on it at `origin`."""
    start, end = probe, probe + _GRAM
    while start > max(0, origin) and text[start - 1] == spelling[start - 1 - origin]:
        start -= 1
    while end < min(len(text), origin + len(spelling)) and text[end] == spelling[end - origin]:
        end += 1
    return start, end


def _is_telling(text: str, start: int, end: int, spelling: str) -> bool:
    """A short part could be chance, unless it is one end of the secret and an ellipsis marks the cut."""
    part = text[start:end]
    is_head = spelling.startswith(part) and text.startswith(_ELLIPSES, end)
    is_tail = spelling.endswith(part) and text.endswith(_ELLIPSES, 0, start)
    return is_head or is_tail or len(part) >= _SHORTEST_PART
