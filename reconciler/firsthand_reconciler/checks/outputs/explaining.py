"""Tells a result that was only cut or wrapped in an unknown way from one that says something else."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import product

from firsthand_reconciler.checks.conversation.shortening import marked_cut, plain_cut
from firsthand_reconciler.checks.conversation.texts import Boundary
from firsthand_reconciler.checks.outputs.cleaning import Text
from firsthand_reconciler.description.table import pattern_for, toml_lines

_REMARK = re.compile(r"\[[A-Za-z].*\]|\([A-Za-z].*\)|<[A-Za-z].*>", re.DOTALL)
_ENDS_APART = re.compile(r"""(?:\A|\n|[:>"'=(\[]) *\Z""")
_BEGINS_APART = re.compile(r"""\Z|[ \t]*(?:\n|\Z)|[<"'] ?| [\[(]""")
_PASSING = re.compile(r"\d+ passed|tests? pass|^OK$|^PASS", re.IGNORECASE | re.MULTILINE)
_WENT_WELL = re.compile(
    r"(?:[a-z ]{0,40} )?(?:ok|done|success\w*|completed?|executed|finished)[a-z ,.!]{0,50}", re.IGNORECASE
)
_MOST_LINES_AROUND = 3


class Form(Enum):
    """How much is known of the form of a result."""

    DESCRIBED = auto()  # it is a tested harness's
    FIELD = auto()  # an unknown harness gives it in a field for output
    UNKNOWN = auto()


def explanation(texts: Sequence[Text], body: str, form: Form) -> str | None:
    """If the difference may be the harness's way: the lines that would describe it, if any would."""
    printed = "\n".join(text.head + (text.tail or "") for text in texts)
    if not printed and form is not Form.DESCRIBED and _WENT_WELL.fullmatch(body.strip()):
        return _notes(body, "", Form.UNKNOWN)  # a sentence in the place of an empty output
    if any(claim not in printed for claim in _PASSING.findall(body)):
        return None  # no way of wrapping or cutting says that tests passed
    return next((lines for lines in _attempts(texts, body, form) if lines is not None), None)


def without_outer_remarks(text: str) -> Iterator[tuple[str, str]]:
    """The text less a first or last line that is a remark, and the lines that would describe that remark."""
    lines = text.strip().split("\n")
    for first, end in ((1, len(lines)), (0, len(lines) - 1), (1, len(lines) - 1)):
        before, after = "".join(lines[:first]), "".join(lines[end:])
        notes = _notes(before, after, Form.DESCRIBED)
        if notes and first < end and not _PASSING.search(f"{before}\n{after}"):
            yield "\n".join(lines[first:end]), notes


def _attempts(texts: Sequence[Text], body: str, form: Form) -> Iterator[str | None]:
    streams = [text.head + (text.tail or "") for text in texts]
    for whole in dict.fromkeys(glue.join(order) for order in (streams, streams[::-1]) for glue in ("", "\n")):
        yield _wrapped(whole.strip(), body.strip(), form)
        yield _marked(whole, body)
        if form is not Form.DESCRIBED:
            yield _unmarked(whole, body)
        yield _wrapped_and_cut(whole, body, form)
        if form is Form.UNKNOWN:
            yield "" if _is_respelled(whole, body) else None
    if len(streams) == 2 and form is not Form.DESCRIBED:
        yield _cut_apart(streams, body)


def _wrapped(whole: str, body: str, form: Form) -> str | None:
    before, found, after = body.partition(whole) if whole else (body, " ", "")
    if form is Form.UNKNOWN:
        stands_apart = bool(_ENDS_APART.search(before) and _BEGINS_APART.match(after))
    else:
        stands_apart = not before.rpartition("\n")[2].strip() and not after.partition("\n")[0].strip()
    return _notes(before, after, form) if found and (stands_apart or not whole) else None


def _notes(before: str, after: str, form: Form) -> str | None:
    """Where the form is known, words that are not set off from the output pass for a part of it."""
    added = {side: words.strip() for side, words in (("before", before), ("after", after)) if words.strip()}
    if form is not Form.UNKNOWN and not all(map(_REMARK.fullmatch, added.values())):
        return None
    patterns = ((side, rf"\s*{pattern_for(words)}\s*") for side, words in added.items())
    return "\n".join(toml_lines("output.note", **{side: pattern}) for side, pattern in patterns)


def _marked(whole: str, body: str) -> str | None:
    return _for_outputs(marked_cut(whole.strip(), body.strip()))


def _unmarked(whole: str, body: str) -> str | None:
    """Only a start or an end is kept. Lines that are missing from the middle without a word are a conflict."""
    lines = plain_cut(whole, body, Boundary.LINE) or plain_cut(whole.strip(), body.strip(), Boundary.LINE)
    return _for_outputs(lines)


def _wrapped_and_cut(whole: str, body: str, form: Form) -> str | None:
    lines = body.strip().split("\n")
    for first, last in product(range(_MOST_LINES_AROUND + 1), repeat=2):
        end = max(len(lines) - last, first)
        around = [*lines[:first], *lines[end:]]
        if any(line.strip() and line in whole for line in around):
            continue
        notes = _notes("\n".join(lines[:first]), "\n".join(lines[end:]), form)
        if notes and (cut := _marked(whole, "\n".join(lines[first:end]))):
            return f"{notes}\n{cut}"
    return None


def _is_respelled(whole: str, body: str) -> bool:
    """Whether the result holds all of the output, with other white space or as a quoted string."""
    unquoted = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], body)
    is_quoted = unquoted != body and "".join(whole.split()) in "".join(unquoted.split())
    return bool(whole.strip()) and (is_quoted or whole.split() == body.split())


def _cut_apart(streams: Sequence[str], body: str) -> str | None:
    """Each stream was cut by itself, and then the two were joined."""
    for whole, other in (streams, streams[::-1]):
        rest = body.strip().removesuffix(other.strip()).removeprefix(other.strip())
        if rest != body.strip() and (_marked(whole, rest) or _unmarked(whole, rest)):
            return ""
    return None


def _for_outputs(lines: str | None) -> str | None:
    return lines.replace("[[cut]]", "[[output.cut]]") if lines else None
