"""Finds a filed call written out in the text of a reply, as agents without tool calling have it."""

import re
from collections import Counter

from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.units import Unit

_SET_APART = (
    re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL),
    re.compile(r"`([^`\n]+)`"),
    re.compile(r"<([\w-]+)(?:[ =][^>\n]*)?>(?P<inside>(?:(?!<[\w-]+[ =>]).)*?)</\1>", re.DOTALL),
    re.compile(r"^\s*(?:[\w ]{1,20}:|\$|[A-Z]{2,12})?(.*)$", re.MULTILINE),
)
_COULD_ACT = re.compile(r"```|^\s*[{<]")


def could_hold_action(reply: str) -> bool:
    """Whether a reply has a code block, or is JSON or markup."""
    return bool(_COULD_ACT.search(reply))


class Spelled:
    """The pieces of one reply that are set apart as wholes: blocks, tags, lines and JSON strings."""

    def __init__(self, reply: str) -> None:
        values = leaves(parsed(reply[reply.find("{") : reply.rfind("}") + 1]))
        self._unused = Counter(value.strip() for value in values if isinstance(value, str))
        for pattern in _SET_APART:
            self._unused |= Counter(found[found.lastgroup or 1].strip() for found in pattern.finditer(reply))

    def take(self, call: Unit) -> bool:
        """Whether each of a call's arguments is such a piece. A piece serves once."""
        words = [leaf.strip() for leaf in leaves(call.arguments) if isinstance(leaf, str)] or [call.text]
        self._unused.subtract(words)
        return all(self._unused[word] >= 0 for word in words)
