"""The edits that a harness says it made with tools of its own, rather than through a shell."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.records.values import dig, leaves
from firsthand_reconciler.wire.values import as_object

_EDIT_TOOL = re.compile(r"edit|write|replace|create|patch|insert|append|save|delete|remove|move|rename", re.I)
_NO_FILE = re.compile(r"dir|folder|todo|stdin|memory|mcp|issue|task", re.IGNORECASE)
_PATH_KEY = re.compile(
    r"((file|notebook|target|abs(olute)?|rel(ative)?|new|old)_?)?(path|file(_?name)?)|src|source|dst|dest(ination)?",
    re.I,
)
_CONTENT_KEYS = ("content", "contents", "file_text", "text")
_PATCHED = re.compile(
    r"(?:^|\\n)(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ b/)(.+?)[ \t\r]*(?=$|\\n)", re.M
)


@dataclass(frozen=True, eq=False)
class Edit:
    step: Step
    path: str
    content: str | None = None  # if the call gives the whole of the file

    @property
    def is_claimed(self) -> bool:
        """Whether the record says that it was made, and that it changed something."""
        outcome, arguments = self.step.outcome(), as_object(self.step.arguments)
        texts = [value for key, value in arguments.items() if re.match(r"old|new|search|replace$", key)]
        changes_nothing = len(texts) == 2 and texts[0] == texts[1]
        succeeded = outcome is not None and not outcome.declined and not any(outcome.codes)
        return succeeded and not changes_nothing and not self.step.is_program

    def digests(self) -> set[str]:
        """Of the content, with each of the line endings that a harness may give it."""
        text = self.content or ""
        ends = {text, text + "\n", text.rstrip(), text.rstrip() + "\n", text.strip() + "\n"}
        lines = {
            form for end in ends for form in (end, end.replace("\r\n", "\n"), re.sub("\r?\n", "\r\n", end))
        }
        return {
            sha256((mark + form).encode(errors="replace")).hexdigest()
            for form in lines
            for mark in ("", "\ufeff")
        }


def is_edit(step: Step) -> bool:
    return next(edits_of([step]), None) is not None


def edits_of(steps: Iterable[Step]) -> Iterator[Edit]:
    for step in steps:
        is_patch = "patch" in step.tool.lower() or any(
            "apply_patch" in text for text in (*step.commands, step.text)
        )
        if is_patch:
            texts = [step.text] if step.arguments is None else [str(leaf) for leaf in leaves(step.arguments)]
            paths = [path for text in texts for path in _PATCHED.findall(text)]
            yield from (Edit(step, path) for path in dict.fromkeys(paths))
        if (
            not _EDIT_TOOL.search(step.tool)
            or _NO_FILE.search(step.tool)
            or dig(step.arguments, "command") == "view"
        ):
            continue
        arguments = as_object(step.arguments)
        whole = re.search("write|create|save", f"{step.tool} {arguments.get('command')}", re.IGNORECASE)
        content = next((arguments[key] for key in _CONTENT_KEYS if isinstance(arguments.get(key), str)), None)
        plain = not any(re.search("append|mode|encoding|offset|line", key) for key in arguments)
        for key, path in arguments.items():
            if _PATH_KEY.fullmatch(key) and isinstance(path, str) and path:
                yield Edit(step, path, content if whole and plain else None)
