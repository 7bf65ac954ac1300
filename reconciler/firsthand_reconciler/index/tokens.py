"""Tokens: numbers by which the ledger finds the runs that may hold something.

A text gives a token for each three characters in a row, so a text has all the tokens of any part of it.
"""

from collections.abc import Iterable
from hashlib import blake2b

from firsthand_reconciler.index.entry import storable

_GRAM = 3
_QUOTES = str.maketrans("", "", "'\"")


def token(kind: str, text: str) -> int:
    """A signed 64-bit digest of a text. Texts of different kinds have different tokens."""
    digest = blake2b(f"{kind}\0{text}".encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def folded(text: str) -> str:
    """Without what two spellings of one command differ in: case, quotes and the amount of white space."""
    return " ".join(storable(text).translate(_QUOTES).casefold().split())


def text_tokens(kind: str, texts: Iterable[str]) -> set[int]:
    """The tokens by which any part of these texts can be found."""
    grams: set[str] = set()
    for text in set(map(folded, texts)):
        grams.update(text[start : start + _GRAM] for start in range(len(text) - _GRAM + 1))
    return {token(kind, gram) for gram in grams}
