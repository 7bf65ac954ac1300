"""What a value's own look says: that it stands in for a secret, or could well be one."""

import re
from collections.abc import Mapping

from firsthand_reconciler.secrets.names import is_secret_name

# A shorter value of a variable is a switch or a dummy, and masking it would garble commands.
_SHORTEST_VARIABLE = 8
_SHORTEST_HEX_KEY = 24
_STAND_IN = re.compile(
    r"""
    # a reference, a template or a pattern
      \$(?:[({].* | (?-i:[A-Z_][A-Z\d_]*|[a-z_]+)(?:\W.*)?) | [<{].*[>}] | \{\{.* | %[(s].* | %\w+%
    | \(?(?:\.[*+]|\[\^|\[\w-\w|\(\?[:P]).*
    # masked already, or the placeholder that a harness is given for a provider's key
    | \[(?:secret|withheld|redacted).* | .*(?:\0|firsthand-placeholder-).* | (?:hidden|masked|redacted)\W*g?
    | [\w$-]{0,16}(?:\.\.\.|…|\*\*\*+) | (?:[a-z]+[-_]){0,3}x{3,} | \W+
    # what examples and defaults say
    | (?:[a-z]+[-_])?(?:your|insert|replace|enter)[-_ ][a-z_ -]+ | [a-z_ -]+[-_ ]here
    | (?:sk-)?(?:change[-_]?(?:me|it|this)|dummy|example|fake|placeholder|test|unused)(?:[-_]?key)?
    | (?:my[-_]?)?(?:pass|passwd|password|secret|token|(?:api[-_]?)?key) | postgres|mysql|root|admin|user|guest
    # a switch, a type or a constant
    | true|false|none|null|nil|undefined|empty|unset|required|optional|string|value|default|enabled|disabled
    | 0x[\da-f]{1,8}
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_PATH = re.compile(r"(?:~|\.{1,2})/.*|/(?:[a-z_.][a-z\d_.-]*|Users)/[\w./@ -]*|\w+://[^@?]*")
_MADE_UP = re.compile(
    r"(?:test|pass|word|secret|super|admin|user|my|new|old|foo|bar|dummy|fake|key|token|api|abc|def|xyz|\d|[\W_])++",
    re.IGNORECASE,
)
_RUN = re.compile(r"[A-Za-z\d]{12,}")
_HEX = re.compile(r"(?:0x)?[\da-fA-F]+")
_DIGITS_THEN_LETTER = re.compile(r"\d[A-Za-z]")
_CHANGE_OF_CASE = re.compile(r"[a-z][A-Z]")


def is_stand_in(value: str) -> bool:
    """A placeholder, a reference such as $TOKEN, a path, or a value that is already masked."""
    return bool(_STAND_IN.fullmatch(value) or _PATH.fullmatch(value))


def is_credible(value: str) -> bool:
    """Unlike a word or a name in code, and unlike the `password123` that tests make up."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= 8 and bool(mixed or is_random(value)) and not _MADE_UP.fullmatch(value)


def is_random(value: str) -> bool:
    """Whether it holds a run of letters and digits that nobody would have typed. Hashes do not count."""
    return any(_is_jumbled(run) and not _HEX.fullmatch(run) for run in _RUN.findall(value))


def is_unguessable(identifier: str) -> bool:
    """Like the id that a provider gives a call, and unlike `call_1`."""
    return any(re.search(r"\d", run) and not run.isdigit() for run in _RUN.findall(identifier))


def could_be_key(value: str) -> bool:
    """Long hex, or one word with capitals, small letters and digits. By itself this says little."""
    if len(value) >= _SHORTEST_HEX_KEY and _HEX.fullmatch(value):
        return True
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return is_mixed and not re.search("[./]", value)


def secret_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables of an environment that hold secrets."""
    return {
        name: value.strip()
        for name, value in environ.items()
        if is_secret_name(name)
        and len(value.strip()) >= _SHORTEST_VARIABLE
        and not is_stand_in(value.strip())
    }


def _is_jumbled(run: str) -> bool:
    return len(_DIGITS_THEN_LETTER.findall(run)) >= 3 or 5 * len(_CHANGE_OF_CASE.findall(run)) > len(run)
