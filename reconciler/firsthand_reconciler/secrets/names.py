"""Which names of variables, options, settings and headers say that their value is a secret."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These count anywhere in a name, also at the end of a longer word, as in PGPASSWORD.
_SECRET_WORD = re.compile(
    r"key|[a-z]*(?:(?:api|access|secret|private|auth)keys?|token|secret|passw(?:or)?d|passphrase|credentials?)"
)
_SECRET_LAST_WORD = re.compile(r"auth|authorization|cookie|dsn|jwt|pass|pat|pw|pwd|salt|secrets|passwords")
# TOKEN_FILE and PASSWORD_MIN_LENGTH say something about a secret, and are none.
_ABOUT_A_SECRET = re.compile(
    r"""algorithm | backend | bits | budget | chars | cmd | command | count | dir | enabled? | endpoint | env
    | error | expir[a-z]+ | fields? | files? | format | header | helper | ids? | label | len | length | limit
    | method | mode | model | ms | names? | path | pattern | policy | prefix | prompt | provider | re | regex
    | required | seconds | size | sock | source | stdin | store | timeout | ttl | type | ur[il] | usage | user
    | username | var | version | checksum | commit | digest | hash | hostname | image | ref | rev | revision | run
    | sha | tag | uuid""",
    re.VERBOSE,
)
# SORT_KEY and NEXT_PAGE_TOKEN are keys and tokens of another sort.
_OPEN_QUALIFIER = re.compile(
    r"""ask | bos | cache | config | continuation | dict | eos | foreign | gpg | group | host | idempotency
    | index | lookup | mask | max | meta | next | no | object | pad | page | partition | prefix | primary | pub
    | public | publishable | row | sep | show | site | sort | start | stop | storage | unique | unk | websocket""",
    re.VERBOSE,
)
_HINT = re.compile(r"auth|key|token(?!s)|secret|cookie|passw|credential|^sig$|signature|jwt", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a name such as DB_PASSWORD, --api-key or clientSecret says that its value is a secret."""
    words = words_of(name)
    if not words or words == ["pwd"] or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return False
    if _SECRET_LAST_WORD.fullmatch(words[-1]) or words[-2:] == ["api", "keys"]:
        return True
    return any(
        _SECRET_WORD.fullmatch(word) and not _OPEN_QUALIFIER.fullmatch(before)
        for before, word in zip(["", *words], words, strict=False)
    )


def may_be_secret_name(name: str) -> bool:
    """A wider net, for headers and query parameters, where withholding too much costs nothing."""
    return bool(_HINT.search(name)) or is_secret_name(name)


def is_about_something(name: str) -> bool:
    """Whether a name says that its value is an id, a path or the like, however random it looks."""
    return any(_ABOUT_A_SECRET.fullmatch(word) or _OPEN_QUALIFIER.fullmatch(word) for word in words_of(name))


def words_of(name: str) -> list[str]:
    """In lower case, whether the name is written with capitals, hyphens, dots or underscores."""
    return [word.lower() for word in _WORD.findall(name)]
