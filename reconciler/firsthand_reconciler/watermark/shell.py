"""Splits a shell command into simple commands, in one pass and without running or expanding anything.

Agents also write commands that no shell accepts, so every text has a reading and nothing raises.
"""

import re
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<blank>(?:[ \t\r]|\\\r?\n)++|\#[^\n]*+)
      | (?P<redirect>[0-9]{0,2}(?:<<<|<<-?|>>|>&|<&|>\||[<>](?!\())|&>>?)
      | (?P<operator>&&|\|\||\|&|[;|&()\n])""",
    re.VERBOSE,
)
_PIECE = re.compile(
    r"""'(?P<single>[^']*+)'?
      | "(?P<double>(?:[^"\\]|\\.)*+)"?
      | \\(?P<escaped>.?)
      | (?P<nested>[$<>]\()
      | (?P<expansion>\$'(?:[^'\\]|\\.)*+'?|\$\{[^}]*+\}?|`[^`]*+`?|[$*?\[~{])
      | (?P<plain>[^ \t\r\n;|&()<>'"\\$`*?\[~{]++)""",
    re.VERBOSE | re.DOTALL,
)
_NESTING = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[()]""", re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:\n|([$`"\\]))""")
_EXPANDS = re.compile(r"\$[\w{(?!$#@*-]|`")


@dataclass
class Command:
    """One simple command. `joiner` is the operator that stands before it."""

    start: int
    joiner: str
    words: list[str] = field(default_factory=list)
    expanding: set[str] = field(default_factory=set)
    writes: list[str] = field(default_factory=list)


def split(text: str) -> list[Command]:
    commands: list[Command] = []
    current: Command | None = None
    documents: list[str] = []
    position, joiner, redirect = 0, "", ""
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token and token.lastgroup == "blank":
            position = token.end()
        elif token and token.lastgroup == "operator":
            position = token.end()
            if token[0] == "\n":
                position = _skip_documents(text, position, documents)
            # A line may break after an operator.
            if current or token[0] != "\n":
                joiner = token[0]
            current, redirect = None, ""
        else:
            if current is None:
                current = Command(position, joiner)
                commands.append(current)
            if token:
                position, redirect = token.end(), token[0].lstrip("0123456789")
            else:
                word, expands, position = _word(text, position)
                _place(current, word, expands, redirect, documents)
                redirect = ""
    return commands


def _place(command: Command, word: str, expands: bool, redirect: str, documents: list[str]) -> None:
    if not redirect:
        command.words.append(word)
        if expands:
            command.expanding.add(word)
    elif redirect in ("<<", "<<-"):
        documents.append(word)
    elif redirect in (">", ">>", ">|", "&>", "&>>") and not word.startswith("/dev/"):
        command.writes.append(word)


def _word(text: str, position: int) -> tuple[str, bool, int]:
    """The word without its quotes, whether a shell would expand it, and where it ends."""
    parts, expands = [], False
    while piece := _PIECE.match(text, position):
        kind = piece.lastgroup or ""
        value, position = piece[kind], piece.end()
        if kind == "nested":
            position = _closing_parenthesis(text, position)
            value = text[piece.start() : position]
        elif kind == "double":
            expands |= bool(_EXPANDS.search(_ESCAPE.sub("", value)))
            value = _ESCAPE.sub(r"\1", value)
        elif kind == "escaped" and value == "\n":
            value = ""
        expands |= kind in ("nested", "expansion")
        parts.append(value)
    return "".join(parts), expands, position


def _closing_parenthesis(text: str, position: int) -> int:
    depth = 1
    for match in _NESTING.finditer(text, position):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.end()
    return len(text)


def _skip_documents(text: str, position: int, delimiters: list[str]) -> int:
    """Passes over the bodies of the here-documents that the last line opened."""
    for delimiter in delimiters:
        while position < len(text):
            end = text.find("\n", position) + 1 or len(text)
            line, position = text[position:end], end
            if line.lstrip("\t").rstrip("\r\n") == delimiter:
                break
    delimiters.clear()
    return position
