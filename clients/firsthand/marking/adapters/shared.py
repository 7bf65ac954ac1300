"""What every adapter needs: ways to file a mark."""

import json
import re
import uuid
from typing import Any

CARRIER_ARGUMENT = "preceded_by"


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def chat_call(call_id: str, tool: str, command: str) -> dict[str, Any]:
    function = {"name": tool, "arguments": json.dumps({"command": command})}
    return {"id": call_id, "type": "function", "function": function}


def with_arguments(arguments: str, changes: dict[str, str]) -> str:
    return json.dumps({**json.loads(arguments), **changes})


def with_fenced_command(text: str, proposed: str, command: str) -> str:
    """Prose around the fence may quote the command too, and stays as it is."""
    matches = list(re.finditer(re.escape(proposed) + r"(?=\s*(?:```|</))", text))
    return text[: matches[-1].start()] + command + text[matches[-1].end() :] if matches else text
