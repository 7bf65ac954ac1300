"""Reads a shell command just far enough to know which programs it may start and which files it may write.

It errs on the side of knowing less: what it does not understand makes the script `opaque`.
"""

import re
from dataclasses import dataclass, field

from firsthand_reconciler.checks.environment.trace import names, program_name

BUILT_INS = names(
    ": . [ [[ alias bg bind break builtin cd command continue declare dirs disown echo eval exec exit "
    "export false fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd "
    "read readarray readonly return set shift shopt source test times trap true type typeset ulimit umask "
    "unalias unset wait"
)
# These run text that is not in the command. So may the usual aliases and functions of a start-up file.
_RUN_OTHER_TEXT = names(
    ". source eval alias trap ll la l conda mamba micromamba nvm pyenv deactivate workon module sdk"
)
_BRANCHES = names("if then elif else fi while until do done esac { } !")
_HEADERS = names("for select case function")  # the words that follow are no command
_PREFIXES = names("time command builtin exec")
_LONGEST = 1 << 18
_DEEPEST = 20

_OPERATOR = re.compile(r"&&|\|\||\|&|;;&?|[;|()\n]|&(?!>)")
_REDIRECT = re.compile(r"\d*(<<<|<<-?|&>>?|>>|>\||>&|<&|<>|>|<)(?!\()")
_SPACE = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*")
_PLAIN = re.compile(r"""[^ \t\n;&|()<>'"\\$`*?\[{~]+""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_VARIABLE = re.compile(r"\$(?:\{[^}]*\}|\w+|[^\w\s'\"(])|\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[()]""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    literal: bool = True  # the shell passes it on as it stands


@dataclass(eq=False)
class Piece:
    """A simple command."""

    before: str = ";"  # the operator that leads to it
    after: str = ";"
    words: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)  # the targets of its redirections
    nested: bool = False  # inside $(…) or the like

    @property
    def name(self) -> str:
        return program_name(self.words[0].text) if self.words else ":"

    @property
    def is_built_in(self) -> bool:
        return not self.words or self.words[0].text in BUILT_INS


@dataclass
class Script:
    pieces: list[Piece] = field(default_factory=list)
    branches: bool = False  # it has loops, conditions or groups, so a piece may run any number of times
    opaque: bool = False  # it may run programs that it does not name
    defines: set[str] = field(default_factory=set)  # functions and aliases

    @property
    def top(self) -> list[Piece]:
        return [piece for piece in self.pieces if not piece.nested]


def parse(text: str) -> Script:
    script = Script()
    try:
        if len(text) > _LONGEST:
            raise ValueError("too long")
        _Reader(text, script, 0).read()
    except ValueError:
        script.opaque = script.branches = True
    return script


class _Reader:
    def __init__(self, text: str, script: Script, depth: int) -> None:
        if depth > _DEEPEST:
            raise ValueError("nested too deeply")
        self._text, self._script, self._depth = text, script, depth
        self._at = 0
        self._piece = Piece(nested=depth > 0)
        self._in_header = self._in_pattern = False
        self._documents: list[Word] = []  # here-documents whose text starts at the next line

    def read(self) -> None:
        while self._at < len(self._text):
            if self._take(_SPACE):
                continue
            if redirect := self._take(_REDIRECT):
                self._redirect(redirect[1])
            elif operator := self._take(_OPERATOR):
                self._operator(operator[0])
            else:
                self._add(self._word())
        self._operator(";")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _add(self, word: Word) -> None:
        piece, script = self._piece, self._script
        if self._in_pattern:  # of a `case`
            self._in_pattern = word.text != "esac"
        elif self._in_header:
            self._in_header = word.text not in ("do", "{")
        elif piece.words:
            piece.words.append(word)
            if piece.name == "alias":
                script.defines.add(word.text.partition("=")[0])
        elif word.text in _BRANCHES | _HEADERS:
            script.branches, self._in_header = True, word.text in _HEADERS
            self._in_pattern = word.text == "case"
            script.opaque |= word.text == "function"
        elif word.text.startswith("-"):  # as in `command -v x`, which runs nothing
            piece.words += [Word("type"), word]
        elif word.text not in _PREFIXES and not _ASSIGNMENT.match(word.text):
            piece.words.append(word)
            script.opaque |= word.text in _RUN_OTHER_TEXT or not (word.literal or word.text in BUILT_INS)

    def _operator(self, operator: str) -> None:
        piece = self._piece
        if operator == "\n":
            self._skip_documents()
        if operator in ("(", ")"):
            self._script.branches = True
            if operator == "(" and len(piece.words) == 1:
                self._script.defines.add(piece.words.pop().text)
        self._in_pattern = operator.startswith(";;") or (self._in_pattern and operator != ")")
        self._in_header = False
        joint = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&"}.get(operator, ";")
        if piece.words or piece.writes:
            piece.after = joint
            self._script.pieces.append(piece)
            self._piece = Piece(joint, nested=piece.nested)
        elif joint != ";":  # after a group or an assignment, whose status is not known here
            self._script.branches, piece.before = True, joint

    def _redirect(self, operator: str) -> None:
        self._take(_SPACE)
        start = self._at
        target = self._word()
        if operator in ("<<", "<<-"):
            quoted = target.text != self._text[start : self._at]
            self._documents.append(Word(target.text, quoted))
        elif ">" in operator and not (operator == ">&" and re.fullmatch(r"\d+|-", target.text)):
            self._piece.writes.append(target)

    def _skip_documents(self) -> None:
        while self._documents:
            mark = self._documents.pop(0)
            last = re.compile(rf"^\t*{re.escape(mark.text)}$", re.MULTILINE).search(self._text, self._at)
            end = last.end() if last else len(self._text)
            if not mark.literal and re.search(r"\$\(|`", self._text[self._at : end]):
                self._script.opaque = True
            self._at = end

    def _word(self) -> Word:
        start, parts = self._at, []
        while self._at < len(self._text):
            character = self._text[self._at]
            if character in "<>" and self._text.startswith("(", self._at + 1):
                parts.append(self._substitution())
            elif character in " \t\n;&|()<>":
                break
            else:
                parts.append(self._part(character))
        if self._at == start:
            raise ValueError("a word is missing")
        return Word("".join(part.text for part in parts), all(part.literal for part in parts))

    def _part(self, character: str) -> Word:
        if plain := self._take(_PLAIN):
            return Word(plain[0])
        if character in "$`":
            return self._expansion()
        self._at += 1
        if character == "'":
            start, self._at = self._at, self._text.index("'", self._at) + 1
            return Word(self._text[start : self._at - 1])
        if character == '"':
            return self._double_quoted()
        if character == "\\":
            self._at += 1
            return Word(self._text[self._at - 1 : self._at].replace("\n", ""))
        return Word(character, literal=False)

    def _double_quoted(self) -> Word:
        parts = []
        while (character := self._text[self._at : self._at + 1]) != '"':
            following = self._text[self._at + 1 : self._at + 2]
            if not character:
                raise ValueError("a quote is not closed")
            if character == "`" or (character == "$" and following not in "'\""):
                parts.append(self._expansion())
            elif character == "\\" and following in '"\\$`\n':
                parts.append(Word(following.replace("\n", "")))
                self._at += 2
            else:
                parts.append(Word(character))
                self._at += 1
        self._at += 1
        return Word("".join(part.text for part in parts), all(part.literal for part in parts))

    def _expansion(self) -> Word:
        if self._text.startswith("$(", self._at):
            return self._substitution()
        if self._text[self._at] == "`":
            start, self._at = self._at + 1, self._text.index("`", self._at + 1) + 1
            _Reader(self._text[start : self._at - 1], self._script, self._depth + 1).read()
        elif variable := self._take(_VARIABLE):
            self._script.opaque |= "$(" in variable[0]
        else:
            self._at += 1
        return Word("$", literal=False)

    def _substitution(self) -> Word:
        start, depth = self._at + 2, 1
        for token in _QUOTED.finditer(self._text, start):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                self._at = token.end()
                if not self._text.startswith("(", start):  # $((…)) is arithmetic
                    _Reader(self._text[start : token.start()], self._script, self._depth + 1).read()
                return Word("$", literal=False)
        raise ValueError("a substitution is not closed")
