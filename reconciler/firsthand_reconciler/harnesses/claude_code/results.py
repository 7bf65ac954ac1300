"""Claude Code's `toolUseResult`: a second copy of each result, in the form that the tool returned it."""

import re
from dataclasses import replace

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.values import dig, exact_copy, path_copy, texts_of, with_copies
from firsthand_reconciler.units import Copy, Place, Unit
from firsthand_reconciler.wire.values import Object, as_object, as_text

REMINDERS = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)

_EXIT_CODE = re.compile(r"Exit code (-?\d{1,9})(?:\n|\Z)")
_PREVIEW = re.compile(
    r"<persisted-output>\n.*?\nPreview \(first [^\n]*\):\n(.*?)\n(?:\.\.\.\n)?</persisted-output>", re.S
)
_REMARK = re.compile(r"[<\[(]|Command |Note: ")
_NUMBERED = re.compile(r"^ *\d+[\t→](.*)$", re.MULTILINE)
_ERROR = re.compile(r"\A(?:Error: )?(?:<tool_use_error>)?(?:Error: )?|</tool_use_error>\Z")
_EDITED = {"oldString": "old_string", "newString": "new_string", "content": "content"}


def with_details(unit: Unit, asked: Unit | None, line: Object) -> Unit:
    """A result with its exit code and its second copy."""
    details, place = line.get("toolUseResult"), unit.place.at("toolUseResult")
    fields, tool = as_object(details), asked.tool if asked else None
    code = _EXIT_CODE.match(unit.text) if unit.failed else None
    # Without the flag, a command may still be running, or may have given a status such as grep's 1.
    is_plain = not unit.failed and not any(
        fields.get(key) for key in ("interrupted", "backgroundTaskId", "returnCodeInterpretation")
    )
    exit_code = int(code[1]) if code else 0 if is_plain and "stdout" in fields else None
    unit = replace(unit, exit_code=exit_code if tool == "Bash" else None)
    if isinstance(details, str) and details.startswith("Error: ") and unit.failed:
        return with_copies(unit, _error_copy(place, details, unit.text))
    if tool == "Bash" and "stdout" in fields and not fields.get("isImage"):
        return with_copies(
            replace(unit, output=as_text(fields["stdout"])), _shell_copy(place, fields, unit.text)
        )
    if tool == "Read" and fields.get("type") == "text" and (lines := _NUMBERED.findall(unit.text)):
        content = as_text(dig(fields, "file", "content"))
        return with_copies(unit, Copy(place, content, content.split() == "\n".join(lines).split()))
    if asked and tool in ("Edit", "Write") and fields and not fields.get("userModified"):
        nearby = (
            Copy(place, text, text.strip() in unit.text) for text in texts_of(fields.get("nearbyLines"))
        )
        return with_copies(unit, *_edit_copies(place, fields, as_object(asked.arguments)), *nearby)
    if asked and tool in ("Agent", "Task"):
        prompt = as_text(dig(asked.arguments, "prompt"))
        unit = with_copies(
            unit, *(exact_copy(place, text, prompt) for text in texts_of(fields.get("prompt")))
        )
        reports = texts_of(fields.get("content"))
        sent = " ".join(unit.text.split())
        return with_copies(
            unit,
            *(
                Copy(place, text, " ".join(text.split()) in sent)
                for text in reports
                if "<persisted-output>" not in sent
            ),
        )
    return unit


def _error_copy(place: Place, details: str, text: str) -> Copy:
    ours, theirs = (_ERROR.sub("", REMINDERS.sub("", side).strip()) for side in (details, text))
    return Copy(place, details, ours == theirs or (theirs.startswith(ours) and not _EXIT_CODE.match(theirs)))


def _shell_copy(place: Place, fields: Object, text: str) -> Copy:
    streams = (as_text(fields.get(name)).strip() for name in ("stdout", "stderr"))
    output = "\n".join(filter(None, streams))
    output, text = output.replace("\0", " "), text.replace("\0", " ")  # NUL is sent as a space
    if preview := _PREVIEW.match(text):
        return Copy(place, output, output.startswith(preview[1].strip()), rules.UNCUT_COPY)
    rest = text.strip()[len(output) :]
    is_remark = (not output or rest.startswith("\n")) and _REMARK.match(rest.lstrip())
    return Copy(place, output, text.strip().startswith(output) and bool(not rest or is_remark))


def _edit_copies(place: Place, fields: Object, arguments: Object) -> list[Copy]:
    return path_copy(place, fields.get("filePath"), arguments.get("file_path")) + [
        Copy(place, as_text(fields[key]), _plain(fields[key]) == _plain(arguments[argument]))
        for key, argument in _EDITED.items()
        if fields.get(key) and argument in arguments
    ]


def _plain(value: object) -> list[str]:
    """An edit is fitted to the file's own line ends and quotation marks."""
    return as_text(value).translate(str.maketrans("‘’“”", "''\"\"")).split()
