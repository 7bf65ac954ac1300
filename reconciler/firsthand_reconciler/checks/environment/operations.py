"""What each edit says it does to a file's text."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from firsthand_reconciler.checks.environment.patches import DoesNotApply, Section, sections
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.records.values import as_int, canonical, dig, parsed
from firsthand_reconciler.wire.values import as_list, as_object

# From the text before to each text that a harness may fairly make of it. It may raise DoesNotApply.
Operation = Callable[[str], list[str]]

_CONTENT_KEY = re.compile(r"contents?|(file_?)?text", re.IGNORECASE)
_OLD_KEY = re.compile(r"(old|search|find)(_?(str(ing)?|text|content))?", re.IGNORECASE)
_NEW_KEY = re.compile(r"(new|replace(ment)?)(_?(str(ing)?|text|content|with))?", re.IGNORECASE)
_PLAIN_KEY = re.compile(
    r".*(path|file(_?name)?|description|instruction|reason|summary|risk|explanation)|command", re.I
)
_EVERYWHERE_KEY = re.compile(r"replace_?all|allow_multiple|expected_replacements", re.IGNORECASE)
_MOST_PLACES = 5  # tools differ in which occurrence they take


@dataclass(frozen=True, eq=False)
class Edit:
    """One file of one call. Without an operation, its form is not known."""

    step: Step
    path: str  # as the call names it
    operation: Operation | None = None
    is_whole: bool = False  # what was there before does not matter
    removes: bool = False
    source: str | None = None  # the file whose text it starts from, if it is moved here

    @property
    def is_claimed(self) -> bool:
        """Whether the record says that it was made, and that it changed something."""
        outcome, arguments = self.step.outcome(), as_object(self.step.call.arguments)
        old = _value(arguments, _OLD_KEY)
        changes_nothing = old is not None and old == _value(arguments, _NEW_KEY)
        succeeded = outcome is not None and not outcome.declined and not any(outcome.codes)
        return succeeded and not changes_nothing and self.step.call.role is not Role.SCRIPT


def edits_of(steps: Iterable[Step]) -> Iterator[Edit]:
    """In the order of the steps."""
    for step in steps:
        for section in (section for patch in step.call.patches for section in sections(patch)):
            yield from _patching(step, section)
        if step.call.role is Role.EDIT and not step.call.patches:
            yield from (_editing(step, path) for path in step.call.paths)


def notebook_cells(text: str) -> str:
    """What an edit of a notebook is held to: its cells' sources. Harnesses write the rest in their own ways."""
    return canonical(_sources(text))


def _patching(step: Step, section: Section) -> Iterator[Edit]:
    is_moved = section.target != section.path
    if section.verb == "Delete" or is_moved:
        yield Edit(step, section.path, removes=True)
    if section.verb != "Delete":
        source = section.path if is_moved else None
        yield Edit(
            step, section.target, lambda text: [section.apply(text)], section.verb == "Add", source=source
        )


def _editing(step: Step, path: str) -> Edit:
    arguments = as_object(step.call.arguments)
    verb = f"{step.call.tool} {arguments.get('command', '')}".lower()
    if len(step.call.paths) > 1:
        return Edit(step, path)
    if "new_source" in arguments:
        return Edit(step, path, partial(_edit_notebook, arguments))
    if re.search("delete|remove", verb) and _has_only(arguments):
        return Edit(step, path, removes=True)
    if (whole := _whole_content(arguments, verb)) is not None:
        return Edit(step, path, lambda _: [whole, _trimmed(whole)], is_whole=True)
    return Edit(step, path, _partial_operation(arguments, verb))


def _whole_content(arguments: dict[str, Any], verb: str) -> str | None:
    if re.search("write|create|save", verb) and _has_only(arguments, _CONTENT_KEY):
        return _value(arguments, _CONTENT_KEY)
    return None


def _partial_operation(arguments: dict[str, Any], verb: str) -> Operation | None:
    line, content = as_int(arguments.get("insert_line")), _value(arguments, _CONTENT_KEY)
    inserted = _value(arguments, _NEW_KEY) or arguments.get("insert_text")
    if line is not None and isinstance(inserted, str):
        return partial(_insert, line, inserted)
    if "append" in verb and content is not None and _has_only(arguments, _CONTENT_KEY):
        return lambda text: [text + content, f"{text}\n{content}"]
    changes = [as_object(each) for each in as_list(arguments.get("edits"))] or [arguments]
    return partial(_replace_each, changes) if all(map(_is_replacement, changes)) else None


def _is_replacement(change: dict[str, Any]) -> bool:
    return _value(change, _NEW_KEY) is not None and _has_only(change, _OLD_KEY, _NEW_KEY, _EVERYWHERE_KEY)


def _has_only(arguments: dict[str, Any], *known: re.Pattern[str]) -> bool:
    """An argument that is not understood, such as a mode or a line number, may change what the call means."""
    given = (key for key, value in arguments.items() if value is not None and value is not False)
    return all(any(pattern.fullmatch(key) for pattern in (_PLAIN_KEY, *known)) for key in given)


def _value(arguments: dict[str, Any], pattern: re.Pattern[str]) -> str | None:
    return next(
        (value for key, value in arguments.items() if pattern.fullmatch(key) and isinstance(value, str)), None
    )


def _replace_each(changes: list[dict[str, Any]], text: str) -> list[str]:
    texts = [text]
    for change in changes:
        texts = list(dict.fromkeys(after for before in texts[:4] for after in _replace(change, before)))
    return texts


def _replace(change: dict[str, Any], text: str) -> Iterator[str]:
    old, new = ((_value(change, key) or "").replace("\r\n", "\n") for key in (_OLD_KEY, _NEW_KEY))
    if not old:  # the file is made, or added to
        yield from (new, text + new, f"{text}\n{new}")
        return
    if old not in text:
        raise DoesNotApply(old)
    is_single = any(_EVERYWHERE_KEY.fullmatch(key) and value is False for key, value in change.items())
    forms = [(old, new), (old, _trimmed(new)), *([] if new else [(f"{old}\n", "")])]
    for gone, given in forms:
        yield from () if is_single else [text.replace(gone, given)]
        places = islice(re.finditer(re.escape(gone), text), _MOST_PLACES)
        yield from (text[: place.start()] + given + text[place.end() :] for place in places)


def _trimmed(text: str) -> str:
    return re.sub(r"(?m)(?<![ \t])[ \t]+$", "", text)


def _insert(line: int, inserted: str, text: str) -> list[str]:
    """Tools differ in whether the text goes before or after that line, and in ending it."""
    lines = text.split("\n")
    forms = (inserted, inserted.removesuffix("\n"))
    return ["\n".join([*lines[:at], form, *lines[at:]]) for at in (line, max(line - 1, 0)) for form in forms]


def _sources(notebook: str) -> list[str]:
    cells = as_list(dig(parsed(notebook), "cells"))
    return ["".join(map(str, as_list(dig(cell, "source")))) for cell in cells]


def _edit_notebook(arguments: dict[str, Any], text: str) -> list[str]:
    sources, wanted = _sources(text), arguments.get("cell_id")
    ids = [dig(cell, "id") for cell in as_list(dig(parsed(text), "cells"))]
    by_number = [f"cell-{index}" for index in range(len(ids))]
    at = next((each.index(wanted) for each in (ids, by_number) if wanted and wanted in each), None)
    mode, new = arguments.get("edit_mode") or "replace", [str(arguments["new_source"])]
    if mode == "insert" and (at is not None or not wanted):
        after = 0 if at is None else at + 1
        sources[after:after] = new
    elif at is not None and mode in ("replace", "delete"):
        sources[at : at + 1] = new if mode == "replace" else []
    else:
        raise DoesNotApply
    return [canonical({"cells": [{"source": source} for source in sources]})]
