"""Keys and trajectories for the watermark's tests."""

import itertools
import json

from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.owner import is_selected

KEY = MarkKey(bytes(range(32)))
OTHER_KEY = MarkKey(bytes(range(1, 33)))


def selected(pattern, key=KEY):
    """The first file name of this pattern, which holds `{}`, that the key selects."""
    names = (pattern.replace("{}", str(n)) for n in itertools.count())
    return next(name for name in names if is_selected(key, name.lower()))


def commands(n):
    """The nth of many plausible runs, each of which reads files of its own."""
    return [
        "ls -la",
        f"cat src/model_{n}.py",
        f"cd src && grep -n 'def save' views_{n}.py",
        "cat <<'EOF' > repro.py\nprint(1)\nEOF",
        "python repro.py",
        f"nl -ba src/forms_{n}.py | sed -n '10,40p'",
        f"sed -i 's/a/b/' src/forms_{n}.py",
        f"head -n 20 src/model_{n}.py",
        "pytest tests/test_forms.py",
        "git diff",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]


def trajectory(n):
    return [Action(text, "failed" if text == "python repro.py" else "success") for text in commands(n)]


def mini_record(texts):
    """A mini-swe-agent trajectory of these commands, as JSON."""
    messages = [{"role": "system", "content": "You fix bugs."}, {"role": "user", "content": "Fix it."}]
    for n, text in enumerate(texts):
        function = {"name": "bash", "arguments": json.dumps({"command": text})}
        call = {"id": f"call_{n}", "type": "function", "function": function}
        result = json.dumps({"returncode": 0, "output": ""})
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return json.dumps({"trajectory_format": "mini-swe-agent-1.1", "messages": messages})
