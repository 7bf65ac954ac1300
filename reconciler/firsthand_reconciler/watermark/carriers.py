"""Canonical actions, and the Q6 rewrite that makes a read carry one bit.

A rewrite leaves the agent's command whole and puts a silent read of the same file, of the chosen subtype,
in front of it. The agent therefore gets the same output and exit status as it would have without.
"""

import re
import shlex
from dataclasses import replace

from firsthand_reconciler.watermark.commands import classify_command, first_real_offset
from firsthand_reconciler.watermark.profile import Q6, Canonical, Site
from firsthand_reconciler.watermark.tools import classify_call, parse_call, scripted_commands

JOINER = " && "

# Each is bounded, so that it costs the same on a file of any size.
_READS = {
    "dir": "ls -d {}",
    "meta": "stat {}",
    "content": "head -c 65536 {} | grep -c .",
    "name": "find {} -prune -name '*'",
    "range": "head -c 65536 {} | sed -n 1,40p",
    "whole": "cat {} | head -c 65536",
}
_OPENING = "{ test -f "
_QUOTED = re.compile(r"""(?:[^ '"]|'[^']*+'|"'")++""")


def carrier(subtype: str, path: str) -> str:
    """Always succeeds and prints nothing. `test -f` keeps it from draining a pipe or a device."""
    quoted = shlex.quote(path if path.startswith(("/", "./")) else f"./{path}")
    return f"{_OPENING}{quoted} && {_READS[subtype].format(quoted)} || true; }} >/dev/null 2>&1"


def insert_carrier(text: str, site: Site, subtype: str) -> str:
    return text[: site.offset] + carrier(subtype, site.path) + JOINER + text[site.offset :]


def canonical(text: str) -> Canonical:
    return read_action(text)[1]


def read_action(text: str) -> tuple[str, Canonical]:
    """The action as the agent proposed it, and the canonical form of the action as it stands."""
    return _split_carrier(text) or (text, _natural(text))


def _natural(text: str) -> Canonical:
    call = parse_call(text)
    if call is None:
        return classify_command(text)
    if commands := scripted_commands(*call):
        return replace(classify_command(commands), site=None)
    return classify_call(*call)


def _split_carrier(text: str) -> tuple[str, Canonical] | None:
    """Only the exact text that a rewrite of the rest would give counts as a carrier."""
    if _OPENING not in text:
        return None
    offset = 0 if text.startswith(_OPENING) else first_real_offset(text)
    quoted = _QUOTED.match(text, offset + len(_OPENING))
    if not quoted or not text.startswith(_OPENING, offset):
        return None
    for subtype in _READS:
        inserted = carrier(subtype, _unquote(quoted[0])) + JOINER
        if text.startswith(inserted, offset):
            proposed = text[:offset] + text[offset + len(inserted) :]
            read = _natural(proposed)
            if (
                read.site
                and subtype in Q6[read.kind]
                and insert_carrier(proposed, read.site, subtype) == text
            ):
                return proposed, replace(read, subtype=subtype, carried=True)
    return None


def _unquote(quoted: str) -> str:
    return quoted[1:-1].replace("'\"'\"'", "'") if quoted.startswith("'") else quoted
