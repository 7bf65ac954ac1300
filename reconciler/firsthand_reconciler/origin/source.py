"""What can be learnt from a program's text, and hybrids of two programs. Nothing here runs the code."""

import ast
import builtins
import hashlib
import keyword
import re
import textwrap
import warnings
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TOKEN = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|\.?\w+|[^\w\s]""")
_FIXED_WORDS = frozenset(keyword.kwlist) | frozenset(vars(builtins))


class Likeness(IntEnum):
    """How much of the text two implementations share. Higher is stronger evidence of copying."""

    REWRITTEN = 0
    RENAMED = 1
    REFORMATTED = 2
    VERBATIM = 3


def _parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parses(code: str) -> bool:
    """Whether it is Python."""
    return _parse(code) is not None


def functions(code: str) -> list[str]:
    """The names of its functions, and of its classes' methods as CLASS.METHOD."""
    tree = _parse(code)
    body = tree.body if tree else []
    classes = [node for node in body if isinstance(node, ast.ClassDef)]
    methods = [
        f"{node.name}.{each.name}" for node in classes for each in node.body if isinstance(each, _FUNCTIONS)
    ]
    return [node.name for node in body if isinstance(node, _FUNCTIONS)] + methods


def _lines(code: str) -> list[str]:
    """Split where the parser splits, which `str.splitlines` does not."""
    return [line.rstrip("\r\n") for line in _LINE.findall(code.removeprefix("\ufeff"))]


def _span(node: ast.stmt) -> slice:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return slice(first - 1, node.end_lineno)


@lru_cache(maxsize=1 << 14)
def program_key(code: str) -> bytes:
    """Equal for programs that differ only in comments and layout."""
    tree = _parse(code)
    try:
        text = ast.dump(tree, annotate_fields=False) if tree else "#" + code
    except (RecursionError, ValueError):
        text = "#" + code
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _definition(code: str, function: str) -> ast.stmt | None:
    tree = _parse(code)
    found, body = None, tree.body if tree else []
    for name in function.split("."):
        found = next((s for s in reversed(body) if isinstance(s, _DEFINITIONS) and s.name == name), None)
        body = found.body if found else []
    return found


@lru_cache(maxsize=1 << 14)
def region(code: str, function: str) -> str | None:
    """The function's own source, without the helpers that it calls."""
    node = _definition(code, function)
    return textwrap.dedent("\n".join(_lines(code)[_span(node)])) if node else None


def splice(host: str, function: str, replacement: str | None) -> str | None:
    """`host` with `replacement` where its function stood."""
    node = _definition(host, function)
    if node is None or replacement is None:
        return None
    lines = _lines(host)
    lines[_span(node)] = [textwrap.indent(replacement, " " * node.col_offset)]
    return "\n".join(lines) + "\n"


def graft(host: str, function: str, donor: str) -> str | None:
    """Like `splice`, but the donor's function keeps its own helpers, constants and imports."""
    name = function.rpartition(".")[2]
    donor = donor.removeprefix("\ufeff")
    load = f"exec({donor!r}, space) or eval({function!r}, space)"
    return splice(host, function, f"{name} = (lambda space: {load})({{'__name__': __name__}})")


def _names_set(statement: ast.stmt) -> set[str]:
    """The module-level names that a statement binds or may change."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.If) and "__name__" in _names_used(statement.test):
        return set()
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.Name | ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            names |= _names_used(node)
        elif isinstance(node, ast.Expr):
            names |= _names_used(node) - _FIXED_WORDS
    return names


def _names_used(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _needed(tree: ast.Module, name: str) -> list[ast.stmt]:
    setters: dict[str, list[int]] = {}
    for index, statement in enumerate(tree.body):
        for bound in _names_set(statement):
            setters.setdefault(bound, []).append(index)
    kept: set[int] = set()
    wanted = [name, "*", "annotations"]
    while wanted:
        for index in setters.pop(wanted.pop(), ()):
            if index not in kept:
                kept.add(index)
                wanted += _names_used(tree.body[index])
    return [tree.body[index] for index in sorted(kept)]


def _without_docstrings(statements: list[ast.stmt]) -> str:
    module = ast.Module(statements, [])
    for node in ast.walk(module):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(module)


@dataclass(frozen=True)
class Implementation:
    """A function with the helpers, constants and imports that it needs."""

    text: str
    normal: str
    surroundings: str

    @cached_property
    def _tokens(self) -> list[str]:
        return _TOKEN.findall(self.normal)

    @cached_property
    def _nameless(self) -> list[str | int]:
        numbers: dict[str, int] = {}
        return [
            numbers.setdefault(token, len(numbers))
            if token.isidentifier() and token not in _FIXED_WORDS
            else token
            for token in self._tokens
        ]

    @cached_property
    def traits(self) -> Counter[tuple[str, ...]]:
        """Every three tokens in a row."""
        return Counter(zip(self._tokens, self._tokens[1:], self._tokens[2:], strict=False))

    def likeness(self, other: "Implementation") -> Likeness:
        if self.text == other.text:
            return Likeness.VERBATIM
        if self.normal == other.normal:
            return Likeness.REFORMATTED
        return Likeness.RENAMED if self._nameless == other._nameless else Likeness.REWRITTEN

    def distance(self, other: "Implementation") -> int:
        return (self.traits - other.traits).total() + (other.traits - self.traits).total()


@lru_cache(maxsize=1 << 14)
def implementation(code: str, function: str) -> Implementation:
    """The whole program stands in where the function cannot be found without running it."""
    tree = _parse(code)
    needed = _needed(tree, function.partition(".")[0]) if tree else []
    if not needed:
        return Implementation(code, code, "")
    lines = _lines(code)
    inside = {number for node in needed for number in range(len(lines))[_span(node)]}
    text = "\n".join(lines[number] for number in sorted(inside))
    rest = "\n".join(line for number, line in enumerate(lines) if number not in inside and line.strip())
    try:
        return Implementation(text, _without_docstrings(needed), rest)
    except (RecursionError, ValueError):
        return Implementation(text, text, rest)
