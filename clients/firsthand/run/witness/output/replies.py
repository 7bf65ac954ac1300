"""Finds the commands in a reply of the model's, which need not be whole yet."""

import re
from collections.abc import Iterator, Mapping

from firsthand_reconciler.checks.environment.tools import read_call
from firsthand_reconciler.checks.outputs.carriers import HOLE
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.records.values import commands_of, parsed
from firsthand_reconciler.wire import Item, parse_exchange

_ANY_REQUEST = b'{"messages": [], "contents": [], "input": [], "anthropic_version": ""}'
_IN_TEXT = re.compile(r"```[\w-]*[ \t]*\n(?P<fenced>.*?)\n```|<(\w+)>(?P<tagged>.*?)</\2>", re.DOTALL)
_STRING = re.compile(r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)\1""", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}")
_ESCAPE, _ESCAPED = re.compile(r"\\(.)", re.DOTALL), {"n": "\n", "t": "\t"}


def commands_in_reply(
    path: str, headers: Mapping[str, str], body: bytes, described: Description
) -> list[str]:
    """Those of its tool calls, or else each block of code and each tagged text."""
    exchange = parse_exchange(path, _ANY_REQUEST, body, response_headers=headers, ended="")
    items = [item for choice in exchange.choices for item in choice.items]
    found = list(_in_calls(items, described)) or list(_in_text(items))
    return [command.strip() for command in found if command.strip()]


def _in_calls(items: list[Item], described: Description) -> Iterator[str]:
    for call in (item for item in items if item.kind == "tool_input"):
        arguments = parsed(call.text)
        named = commands_of(call.tool, call.text if arguments is None else arguments)
        read = read_call(call.tool or "", call.text, arguments, named, described)
        yield from read.commands
        if read.role is Role.SCRIPT:
            yield from (text for text in _strings_in(call.text) if text not in read.commands)


def _strings_in(script: str) -> Iterator[str]:
    """A script may take its commands from a list, or fill in a template."""
    for quote, content in _STRING.findall(script):
        template = _PLACEHOLDER.sub(HOLE, content) if quote == "`" else content
        text = _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), template)
        if text.strip()[:1] != HOLE:  # or it would stand for any program
            yield text


def _in_text(items: list[Item]) -> Iterator[str]:
    for text in (item.text for item in items if item.kind == "model_text"):
        yield from (found["fenced"] or found["tagged"] or "" for found in _IN_TEXT.finditer(text))
