"""Files and settings that the scenarios of several harnesses use."""

import json
import shlex
import struct
import zlib
from pathlib import Path

from support.harnesses.scenario import DONE, FAILING, FOLLOW_UP, SECOND_TASK, Run, shell

MCP_SERVER = {"~/notes_server.py": (Path(__file__).parent / "drivers" / "mcp_server.py").read_bytes()}
MCP_COMMAND = {"command": "python3", "args": ["USER_HOME/notes_server.py"]}
SKILL = "---\nname: sums\ndescription: How this team checks sums\n---\nAlways check sums twice.\n"
REVIEWER = "---\nname: reviewer\ndescription: Reviews code\n---\nYou review sums.\n"
RULE = "Never subtract where you can add."
HELPER = "Find out what calc.py holds, helper."
FORMATTER = "sed -i 's/  # .*//' PROJECT/calc.py"
FORMATTED = "grep -x '    return a + b' calc.py"
UNCOMMITTED = "sed -i 's/a - b/a * b/' calc.py"
SERVE = shell("python3 -m http.server 8123 -b 127.0.0.1 >/dev/null 2>&1 & sleep 2; echo serving", "serving")
TESTED = Run([FAILING, DONE])
SCHEMA = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}},
    "required": ["passed"],
    "additionalProperties": False,
}
_CELL = {"cell_type": "code", "id": "one", "metadata": {}, "outputs": [], "execution_count": None}
NOTEBOOK = {
    "cells": [_CELL | {"source": ["print(2 - 3)"]}],
    "metadata": {},
    "nbformat": 4,
    "nbformat_minor": 5,
}
PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 99 99]>> endobj
trailer <</Root 1 0 R>>
%%EOF
"""


def png(width=32, height=32):
    """A grey picture."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    rows = zlib.compress((b"\0" + b"\x80" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def hooks(**commands):
    """A command for each event, in the form that Claude Code, Codex and Gemini CLI share."""
    return {
        "hooks": {
            event: [{"hooks": [{"type": "command", "command": command}]}]
            for event, command in commands.items()
        }
    }


def answer(**fields):
    """A hook's command that prints this JSON."""
    return f"echo {shlex.quote(json.dumps(fields))}"


def context(event, text):
    """A hook's command that gives the model more to read."""
    return answer(hookSpecificOutput={"hookEventName": event, "additionalContext": text})


def once(command):
    """A hook's command that acts only the first time."""
    return f"if [ ! -e USER_HOME/once ]; then touch USER_HOME/once; {command}; fi"


def resumed(arguments, **more):
    """A later run, which sends the model what `TESTED` found."""
    return Run(FOLLOW_UP, arguments, SECOND_TASK, resumes=True, **{"sent": ("is not 5",)} | more)
