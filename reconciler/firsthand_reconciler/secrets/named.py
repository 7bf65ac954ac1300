"""Finds secrets in a text by the name that stands before them."""

import re
from collections.abc import Iterator

from firsthand_reconciler.secrets.found import Found
from firsthand_reconciler.secrets.names import is_about_something, is_secret_name, words_of
from firsthand_reconciler.secrets.values import could_be_key, is_credible, is_random, is_stand_in

_Span = tuple[int, int]

_NAMED = re.compile(
    r"(?:(?<![\w.\\-])|(?<=\\[nrt]))(?P<name>[\w.-]++)"
    r"(?P<joint>[\"']?\]?[ \t]{0,20}+(?::=|=>|=(?!=)|:(?!:))[ \t]{0,20}+)"
    r"|(?<![\w-])(?P<option>--[\w.-]++)(?:[ \t]++|[\"'],\s{0,40}+)"
)
# In `"TOKEN=" + token + "!"` the quote closes a string, and opens none.
_QUOTED = re.compile(
    r"(?![\"'](?:\s|[+,)]\s|\.format))(?:\"(?P<double>(?:[^\"\\\n]|\\.)*+)\"|'(?P<single>[^'\n]*+)')"
)
_TO_END_OF_LINE = re.compile(r"(?:[^\s\\\"'`]|\\(?![nrt\"\\])){1,4096}+(?=[ \t\r]*+$|[ \t]+#|\\[nr])", re.M)
_WORDS_TO_END_OF_LINE = re.compile(r"\w++(?: \w++){1,24}+(?=\r?$)", re.M)
_SHELL_WORD = re.compile(r"[^\s\\\"'`;&|()<>]{1,4096}+(?!\()")
_LITERAL = re.compile(r"[\w+/.!@#$%^*~-]++=*+(?![(\[])")
_ATTRIBUTE = re.compile(
    r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|_*+[a-z]++\d{0,3}+(?:_++[a-z]++\d{0,3}+)++|[A-Z][A-Z_]+\d*"
)
# As in `DB_PASSWORD = swordfish`, and unlike the constant `RESET_PASSWORD = "reset-password"`.
_PASSWORD_VARIABLE = re.compile(r"[A-Z\d_]*PASSWORD")
_PLAIN_PASSWORD = re.compile(r"(?!.*(?:pass|pwd))[a-z][a-z\d-]{7,}")
_METAVARIABLE = re.compile(r"\W*+[A-Z_]++\W*+")
_PLAIN_WORD = re.compile(r"\W*+[A-Z]?[a-z]{1,13}\W*+")
# A line may open a JSON string, or stand behind its number or a diff's sign.
_LINE_START = r"(?:.*[\"\t→]|[-+ ])?(?:export )?"
_ENV_LINE = re.compile(_LINE_START + r"[A-Z][A-Z\d_]*=")
_DEEPEST_NESTING = 2  # as in --env=ARGS=API_KEY=value
_SHORTEST = 4
_SHORTEST_UNNAMED = 12


def find_named(text: str, *, any_option: bool = False) -> Iterator[Found]:
    """Values in `.env`-like text, in settings and after options.

    In prose a plain word may follow `--password`, so that counts only with `any_option`.
    """
    end = 0
    for named in _NAMED.finditer(text):
        if named.start() < end:
            continue
        name = named["option"] or named["name"]
        if name.startswith("--"):
            span = _option_value(text, named, name, any_option)
        elif _is_variable(text, named):
            span = _variable_value(text, named, name)
        else:
            span = _setting_value(text, named, name)
        if span and span[1] - span[0] >= _SHORTEST and not is_stand_in(text[span[0] : span[1]]):
            end = span[1]
            yield Found(*span, f"the value of {name.lstrip('-') if name.isupper() else name}"[:80])


def _is_variable(text: str, named: re.Match[str]) -> bool:
    """NAME=value as a shell or a `.env` file has it, and not as a call's keyword argument."""
    if (quoted := _QUOTED.match(text, named.end())) and text.startswith((",", ")"), quoted.end()):
        return False
    before = text[max(0, named.start() - 200) : named.start()]
    if named["joint"] != "=" or before.endswith(("(", ", ")):
        return False
    if re.split(r"[\s\\;&]", before)[-1].count("=") > _DEEPEST_NESTING:
        return False  # or the same long word would be read again for each name in it
    starts_line = before == "" or before.endswith(("\n", "\\n", '\\"'))
    return starts_line or named["name"].isupper()


def _variable_value(text: str, named: re.Match[str], name: str) -> _Span | None:
    is_secret = is_secret_name(name) and words_of(name) != ["key"]
    if not is_secret and (not name.isupper() or is_about_something(name)):
        return None
    words = _WORDS_TO_END_OF_LINE if is_secret and _is_among_variables(text, named) else _TO_END_OF_LINE
    span = _value(text, named.end(), words, _TO_END_OF_LINE, _SHELL_WORD)
    value = text[span[0] : span[1]] if span else ""
    if is_secret:
        is_expression = re.search(r"[(\[]", value) or _ATTRIBUTE.fullmatch(value)
        return None if is_expression and not name.isupper() else span
    is_one_word = _LITERAL.fullmatch(value) and len(value) >= _SHORTEST_UNNAMED
    is_likely = is_random(value) or (could_be_key(value) and _is_among_variables(text, named))
    return span if is_one_word and is_likely else None


def _option_value(text: str, named: re.Match[str], name: str, any_option: bool) -> _Span | None:
    span = _value(text, named.end(), _SHELL_WORD) if is_secret_name(name) else None
    value = text[span[0] : span[1]] if span else ""
    if value.startswith("-"):
        return None
    if any_option:
        return span
    if words_of(name) == ["key"]:
        return span if is_credible(value) else None
    is_next_word = named["joint"] != "=" and _PLAIN_WORD.fullmatch(value)
    return None if is_next_word or _METAVARIABLE.fullmatch(value) else span


def _setting_value(text: str, named: re.Match[str], name: str) -> _Span | None:
    """Code is full of such names, so here the value must look like a secret too."""
    if not is_secret_name(name) or words_of(name) == ["key"]:
        return None
    span = _value(text, named.end(), _LITERAL)
    value = text[span[0] : span[1]] if span else ""
    if " " in value:
        return None
    is_argument = value.isidentifier() and text.startswith((",", ")"), named.end() + len(value))
    is_code = is_argument or _ATTRIBUTE.fullmatch(value)
    if is_code and not is_random(value):
        return None
    is_plain_password = _PASSWORD_VARIABLE.fullmatch(name) and _PLAIN_PASSWORD.fullmatch(value)
    return span if is_credible(value) or is_plain_password else None


def _value(text: str, at: int, *unquoted: re.Pattern[str]) -> _Span | None:
    if quoted := _QUOTED.match(text, at):
        return quoted.span(quoted.lastgroup or 0)
    for pattern in unquoted:
        if bare := pattern.match(text, at):
            return at, at + len(bare[0].rstrip(".,;"))
    return None


def _is_among_variables(text: str, named: re.Match[str]) -> bool:
    """Among other such lines a value may hold spaces. Alone, a command would follow it."""
    near = text[max(0, named.start() - 500) : named.start()].split("\n")
    after = text[named.end() : named.end() + 500].split("\n")
    starts_line = bool(re.fullmatch(_LINE_START, near[-1]))
    return starts_line and any(_ENV_LINE.match(line) for line in (*near[-2:-1], *after[1:2]))
