"""Finds the commands in a reply of the model's, which need not be whole yet."""

import re
from collections.abc import Iterator, Mapping

from firsthand_reconciler.checks.environment.tools import read_call
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.records.values import commands_of, parsed
from firsthand_reconciler.wire import Item, parse_exchange

_ANY_REQUEST = b'{"messages": [], "contents": [], "input": [], "anthropic_version": ""}'
_IN_TEXT = re.compile(r"```[\w-]*[ \t]*\n(?P<fenced>.*?)\n```|<(\w+)>(?P<tagged>.*?)</\2>", re.DOTALL)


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
        yield from read_call(call.tool or "", call.text, arguments, named, described).commands


def _in_text(items: list[Item]) -> Iterator[str]:
    for text in (item.text for item in items if item.kind == "model_text"):
        yield from (found["fenced"] or found["tagged"] or "" for found in _IN_TEXT.finditer(text))
