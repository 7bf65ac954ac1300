"""Reads a shell command just far enough to know which programs it may start and which files it may write.

It errs on the side of knowing less: what it does not understand makes the script `opaque`.
"""

import posixpath
import re
from dataclasses import dataclass, field
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from firsthand_proto.environment import MASK


def names(text: str) -> frozenset[str]:
    """The words of a text."""
    return frozenset(text.split())


BUILT_INS = names(
    ": . [ [[ alias bg bind break builtin cd command continue declare dirs disown echo eval exec exit "
    "export false fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd "
    "read readarray readonly return set setopt shift shopt source test times trap true type typeset ulimit "
    "umask unalias unset unsetenv wait"
)
# These run text that is not in the command. So may the usual aliases and functions of a start-up file.
_RUN_OTHER_TEXT = names(
    ". source eval alias trap ll la l conda mamba micromamba nvm pyenv deactivate workon module sdk"
)
_PREFIXES = names("time command builtin exec")
_JOINTS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&", ";": ";"}
_BRANCHES = names(
    "if_statement for_statement c_style_for_statement while_statement case_statement subshell "
    "compound_statement negated_command function_definition"
)
_KEYWORD_COMMANDS = names("declaration_command unset_command test_command")
_ASSIGNMENTS = names("variable_assignment variable_assignments")
_SUBSTITUTIONS = names("command_substitution process_substitution")
_PLAIN_WORDS = names("word number")
_WRITING = names("> >> >| &> &>> >& <>")
_LONGEST = 1 << 18
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_STAND_IN = "\uf8ff"  # for the mask, at which the parser would stop

_BASH = Language(tree_sitter_bash.language())


def program_name(path: str) -> str:
    """The name by which two spellings of one program compare equal."""
    name = posixpath.basename(path).lstrip("-")  # a login shell's name starts with a dash
    return "python" if _PYTHON.fullmatch(name) else name


@dataclass(frozen=True, slots=True)
class Word:
    """Without its quotes. `$` stands for whatever the shell substitutes."""

    text: str
    literal: bool = True  # the shell passes it on as it stands


@dataclass(eq=False)
class Piece:
    """A simple command. One without words is an assignment or a bare redirection."""

    before: str = ";"  # the operator that leads to it
    after: str = ";"
    words: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)  # the targets of its redirections
    reads: list[Word] = field(default_factory=list)
    assigns: dict[str, Word] = field(default_factory=dict)  # the variables that it sets
    nested: bool = False  # inside $(…) or the like

    @property
    def name(self) -> str:
        """Of its program."""
        return program_name(self.words[0].text) if self.words else ":"

    @property
    def is_built_in(self) -> bool:
        """Whether the shell carries it out without starting a program."""
        return not self.words or self.words[0].text in BUILT_INS

    @property
    def joined_arguments(self) -> str:
        """As `eval` would run them."""
        return " ".join(word.text for word in self.words[1:])


@dataclass
class Script:
    """A command's pieces, in the order of its text."""

    pieces: list[Piece] = field(default_factory=list)
    branches: bool = False  # it has loops, conditions or groups, so a piece may run any number of times
    opaque: bool = False  # it may run programs that it does not name
    defines: set[str] = field(default_factory=set)  # functions and aliases
    assigns: set[str] = field(default_factory=set)  # variables

    @property
    def top(self) -> list[Piece]:
        """The pieces that are not inside a substitution."""
        return [piece for piece in self.pieces if not piece.nested]

    @property
    def writes(self) -> list[Word]:
        """The targets of all its redirections."""
        return [word for piece in self.pieces for word in piece.writes]


def parse(text: str) -> Script:
    """Never fails."""
    if len(text) > _LONGEST:
        return Script(branches=True, opaque=True)
    source = text.replace(MASK, _STAND_IN).encode(errors="surrogatepass")
    root = Parser(_BASH).parse(source + b"\n").root_node
    script = Script(branches=root.has_error, opaque=root.has_error)
    try:
        _Sequence(script, nested=False).read(root)
    except RecursionError:
        script.branches = script.opaque = True
    return script


class _Sequence:
    """The pieces of one level of a script. The grammar's grouping is dropped, and the text's order is kept."""

    def __init__(self, script: Script, *, nested: bool) -> None:
        self._script, self._nested = script, nested
        self._last: Piece | None = None
        self._joint = ";"

    def read(self, node: Node) -> None:
        if node.type in _JOINTS:
            self._join(_JOINTS[node.type])
        elif node.type == "command":
            self._command(node)
        elif node.type in _KEYWORD_COMMANDS or node.type in _ASSIGNMENTS:
            self._built_in(node)
        elif node.type == "file_redirect":
            self._redirect(node)
        elif node.type in _SUBSTITUTIONS:
            self._substitutions(node)
        else:
            self._note(node)
            for child in node.children:
                self.read(child)

    def _note(self, node: Node) -> None:
        self._script.branches |= node.type in _BRANCHES
        if node.type == "function_definition":
            self._script.defines.add(_text(node.child_by_field_name("name")))
        elif node.type == "redirected_statement" and node.child_by_field_name("body") is None:
            self._begin()
        elif node.type == "heredoc_redirect":
            self._script.opaque |= _has_backquotes(node)

    def _join(self, joint: str) -> None:
        self._joint = joint
        if self._last:
            self._last.after = joint

    def _begin(self) -> Piece:
        self._last = Piece(self._joint, nested=self._nested)
        self._joint = ";"
        self._script.pieces.append(self._last)
        return self._last

    def _built_in(self, node: Node) -> None:
        self._substitutions(node)
        piece = self._begin()
        piece.assigns = _assignments(node)
        if node.type in _KEYWORD_COMMANDS:
            piece.words.append(Word(_text(node.children[0])))

    def _command(self, node: Node) -> None:
        redirects = [child for child in node.children if child.type == "file_redirect"]
        for child in node.children:
            if child not in redirects:
                self._substitutions(child)
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        if _runs_into_next_line(node):
            self._script.branches = self._script.opaque = True
        piece = self._begin()
        piece.words = _without_prefixes(_words(parts))
        piece.assigns = _assignments(node)
        for redirect in redirects:
            self._redirect(redirect)
        if piece.words:
            first = piece.words[0]
            self._script.opaque |= first.text in _RUN_OTHER_TEXT or not (first.literal or piece.is_built_in)
        if piece.name == "alias":
            self._script.defines.update(word.text.partition("=")[0] for word in piece.words[1:])

    def _redirect(self, node: Node) -> None:
        self._substitutions(node)
        piece = self._last or self._begin()
        words = _words(node.children_by_field_name("destination"))
        operator = next((child.type for child in node.children if not child.is_named), "")
        if not words or operator.endswith("-"):
            piece.words += words
            return
        target, *arguments = words  # the grammar takes the words after a target for more targets
        piece.words += arguments
        if operator in _WRITING and not (operator == ">&" and target.text.isdigit()):
            piece.writes.append(target)
        elif operator == "<":
            piece.reads.append(target)

    def _substitutions(self, node: Node) -> None:
        if node.type == "variable_assignment":
            self._script.assigns.add(_text(node.child_by_field_name("name")))
        inner = _Sequence(self._script, nested=True) if node.type in _SUBSTITUTIONS else None
        for child in node.children:
            if inner:
                inner.read(child)
            else:
                self._substitutions(child)


def _assignments(command: Node) -> dict[str, Word]:
    return {
        _text(child.child_by_field_name("name")): _joined(_words(child.children_by_field_name("value")))
        for child in command.children
        if child.type == "variable_assignment"
    }


def _runs_into_next_line(command: Node) -> bool:
    """The grammar takes a line that begins with a backslash for more words of the line before."""
    text, start = command.text or b"", command.start_byte
    gaps = (
        text[one.end_byte - start : other.start_byte - start + 1] for one, other in pairwise(command.children)
    )
    is_glued = any(b"\n" in gap.replace(b"\\\n", b"") for gap in gaps)
    return is_glued or any(
        child.type == "command_name" and "\n" in _text(child) for child in command.children
    )


def _has_backquotes(document: Node) -> bool:
    """The grammar does not look into those of a here-document."""
    parts = {child.type: _text(child) for child in document.children}
    is_quoted = bool(re.search(r"['\"\\]", parts.get("heredoc_start", "")))
    return not is_quoted and "`" in parts.get("heredoc_body", "")


def _without_prefixes(words: list[Word]) -> list[Word]:
    while words and words[0].text in _PREFIXES:
        words = words[1:]
        if words and words[0].text.startswith("-"):  # as in `command -v x`, which runs nothing
            return [Word("type"), *words]
    return words


def _words(nodes: list[Node]) -> list[Word]:
    """The grammar sometimes splits a word, so those that touch are joined."""
    words: list[Word] = []
    for earlier, node in zip([None, *nodes], nodes, strict=False):
        touches = earlier is not None and earlier.end_byte == node.start_byte
        words.append(_joined([words.pop(), _word(node)]) if touches else _word(node))
    return words


def _word(node: Node) -> Word:
    text = _text(node)
    if node.type in ("command_name", "concatenation"):
        return _joined([_word(child) for child in node.children])
    if node.type == "raw_string":
        return Word(text[1:-1])
    if node.type == "string":
        return _double_quoted(node)
    if node.type in _PLAIN_WORDS or not node.is_named:
        is_expanded = re.search(r"[*?\[{~$]", re.sub(r"\\.", "", text, flags=re.DOTALL))
        return Word(re.sub(r"\\\n|\\(.)", r"\1", text), literal=not is_expanded)
    return Word("$", literal=False)


def _double_quoted(node: Node) -> Word:
    if any(child.type != "string_content" for child in node.named_children):
        return Word("$", literal=False)
    return Word(re.sub(r'\\\n|\\(["\\$`])', r"\1", _text(node).lstrip()[1:-1]))


def _joined(parts: list[Word]) -> Word:
    return Word("".join(part.text for part in parts), all(part.literal for part in parts))


def _text(node: Node | None) -> str:
    return ((node.text if node else None) or b"").decode(errors="replace").replace(_STAND_IN, MASK)
