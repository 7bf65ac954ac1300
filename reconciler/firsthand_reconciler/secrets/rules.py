"""Finds secrets in a text by their shape, or by the name that stands before them.

Every pattern starts at the start of a word, so that the time is linear and nothing matches inside a blob.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from firsthand_reconciler.secrets.names import is_about_something, is_secret_name, words_of
from firsthand_reconciler.secrets.values import could_be_key, is_credible, is_random, is_stand_in

# Keys whose issuers give them a prefix. What follows it is matched loosely, since lengths change.
KEY_SHAPES = {
    "an API key": r"sk-[\w-]{16,}|(?:gsk_|xai-|pplx-|nvapi-|csk-|tvly-|r8_|fw_|pcsk_|lsv2_)[\w-]{24,}",
    "a Google key": r"AIza[\w-]{30,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}",
    "an AWS key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b|ABSK[A-Za-z\d+/]{100,}=*",
    "a GitHub token": r"gh[pousr]_\w{30,}|github_pat_\w{30,}",
    "a GitLab token": r"gl(?:pat|ptt|dt|rt|cbt|oas|agent)-[\w-]{20,}(?:\.[\w-]+)*",
    "a Slack token": r"(?:xox[abeoprs]|xapp)-[\w-]{20,}|hooks\.slack\.com/services/[\w/]{30,}",
    "a Stripe key": r"[sr]k_(?:live|test)_\w{16,}|whsec_[\w+/]{24,}",
    "a Hugging Face token": r"hf_[A-Za-z\d]{30,}",
    "a package registry's token": r"npm_[A-Za-z\d]{36,}|pypi-Ag[\w-]{50,}|rubygems_[\da-f]{48}|dckr_pat_[\w-]{20,}",
    "a SendGrid key": r"SG\.[\w-]{16,}\.[\w-]{30,}",
    "a Vault token": r"hv[sb]\.[\w-]{24,}",
    "an age key": r"AGE-SECRET-KEY-1[A-Z\d]{50,}",
    "a Telegram token": r"(?:bot)?\d{8,10}:AA[\w-]{33}",
    "a service's token": (
        r"(?:do[opr]_v1_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|lin_api_|ntn_|sbp_|sb_secret_|sntry[su]_|gl(?:c|sa)_"
        r"|PMAK-|tskey-|dp\.(?:pt|st)\.|pul-|nfp_|figd_|ATATT3|AKCp)[\w=-]{24,}|dapi[\da-f]{32}"
    ),
    "a JSON web token": r"eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
_KEY = re.compile(
    r"\b(?=\S{19})(?<![\w-]-)(?:" + "|".join(f"({shape})" for shape in KEY_SHAPES.values()) + ")", re.ASCII
)
_LOWER_CASE_WORDS = re.compile(r"[a-z]+(?:[-_]+[a-z]{1,15})+")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?P<body>(?:(?!-----).)*+)", re.S
)
_KEY_LINE = re.compile(
    r"(?<![\\A-Za-z\d+/])[A-Za-z\d+/]{20,}+=*+(?=[\\\r\n\"']|[ \t]*+(?:$|-----|[A-Za-z\d+/]{20}))", re.M
)
_URL_PASSWORD = re.compile(r"://[^\s/:@\"']{0,200}+:(?P<value>[^\s/\"']{1,500})@[\w\[]")
_CREDENTIAL = re.compile(
    r"(?:\b[Bb]earer |[Aa]uthorization[\"']?: [\"']?(?:[Bb]asic|[Tt]oken) |(?i:api-key): ?|[?&](?:api_?)?key=)"
    r"(?P<value>[\w.~+/=-]{12,}+)"
)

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
# A line may open a JSON string, or stand behind its number or a diff's sign.
_LINE_START = r"(?:.*[\"\t→]|[-+ ])?(?:export )?"
_ENV_LINE = re.compile(_LINE_START + r"[A-Z][A-Z\d_]*=")
_DEEPEST_NESTING = 2  # as in --env=ARGS=API_KEY=value
_SHORTEST = 4
_SHORTEST_UNNAMED = 12


class Found(NamedTuple):
    """A secret's place in a text, and words for it that do not give it away."""

    start: int
    end: int
    what: str


def find_secrets(text: str) -> Iterator[Found]:
    """All that the rules find. Two of them may overlap."""
    yield from find_shaped(text)
    yield from find_named(text)


def find_shaped(text: str) -> Iterator[Found]:
    """Keys with a known prefix, private keys, and credentials in URLs and headers."""
    kinds = list(KEY_SHAPES)
    for key in _KEY.finditer(text):
        if not is_stand_in(key[0]) and not _LOWER_CASE_WORDS.fullmatch(key[0]):
            yield Found(*key.span(), kinds[(key.lastindex or 1) - 1])
    for block in _PRIVATE_KEY.finditer(text):
        for line in _KEY_LINE.finditer(text, *block.span("body")):
            yield Found(*line.span(), "a private key")
    for url in _URL_PASSWORD.finditer(text):
        if not is_stand_in(url["value"]):
            yield Found(*url.span("value"), "a password in a URL")
    for credential in _CREDENTIAL.finditer(text):
        is_word = credential["value"].replace("_", "").replace("-", "").isalpha() and not is_random(
            credential["value"]
        )
        if not is_word and not is_stand_in(credential["value"]):
            yield Found(*credential.span("value"), "a credential")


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


_Span = tuple[int, int]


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
    is_code = not name.isupper() and bool(re.search(r"[(\[]", value) or _ATTRIBUTE.fullmatch(value))
    if is_secret:
        return None if is_code else span
    is_one_word = _LITERAL.fullmatch(value) and len(value) >= _SHORTEST_UNNAMED
    is_likely = is_random(value) or (could_be_key(value) and _is_among_variables(text, named))
    return span if is_one_word and is_likely else None


def _option_value(text: str, named: re.Match[str], name: str, any_option: bool) -> _Span | None:
    span = _value(text, named.end(), _SHELL_WORD) if is_secret_name(name) else None
    value = text[span[0] : span[1]] if span else ""
    if value.startswith("-"):
        return None
    is_joined = named["joint"] == "=" and words_of(name) != ["key"]
    is_prose = re.fullmatch(r"\W*(?:[A-Z]?[a-z]+|[A-Z_]+)\W*" if not is_joined else r"[A-Z_]+\W*", value)
    is_likely = is_credible(value) if words_of(name) == ["key"] else not is_prose
    return span if any_option or is_likely else None


def _setting_value(text: str, named: re.Match[str], name: str) -> _Span | None:
    """Code is full of such names, so here the value must look like a secret too."""
    if not is_secret_name(name) or words_of(name) == ["key"]:
        return None
    span = _value(text, named.end(), _LITERAL)
    value = text[span[0] : span[1]] if span else ""
    is_argument = (
        bool(span) and text.startswith((",", ")"), named.end() + len(value)) and value.isidentifier()
    )
    is_code = (is_argument or bool(_ATTRIBUTE.fullmatch(value))) and not is_random(value)
    return span if is_credible(value) and " " not in value and not is_code else None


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
