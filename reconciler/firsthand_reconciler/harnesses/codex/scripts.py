"""Which of the model's scripts ran a command. Codex files the command when it ends, and does not say."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from firsthand_reconciler.records.values import command_line, parsed
from firsthand_reconciler.units import Kind, Unit
from firsthand_reconciler.wire.values import Object, as_text

_SCRIPT_CALL = re.compile(
    r"""(?:(\w+)\s*=\s*)?(?:await\s+)?tools\.exec_command\((?:\{\s*"?cmd"?\s*:\s*("(?:[^"\\]|\\.)*")\s*[,}])?"""
)
_LOOK_BACK = 200  # scripts


def written_commands(source: str) -> list[tuple[str, str | None]]:
    """For each call in a script, the variable that takes its result, and its command if that is a literal."""
    calls = [(name, parsed(literal)) for name, literal in _SCRIPT_CALL.findall(source)]
    return [(name, command if isinstance(command, str) else None) for name, command in calls]


@dataclass
class _Script:
    index: int
    answered: int  # the index of its result, or past the end
    printed: str
    goes_on: bool  # after its result
    unfiled: Counter[str | None]  # its calls, less the commands that were filed for them


class Scripts:
    def __init__(self, units: Sequence[Unit], results: Mapping[str | None, int]) -> None:
        self._scripts = []
        for index, unit in enumerate(units):
            if unit.kind is Kind.TOOL_INPUT and unit.tool == "exec":
                answered = results.get(unit.call_id, len(units))
                result = units[answered] if answered < len(units) else None
                printed = (result.output or "").strip() if result else ""
                goes_on = result is not None and result.text.startswith("Script running")
                commands = Counter(command for _, command in written_commands(unit.text))
                self._scripts.append(_Script(index, answered, printed, goes_on, commands))

    def that_ran(self, item: Object, at: int) -> int | None:
        """The index of the likeliest script among the first `at` units.

        Several can be under way at once, and a command can outlast its script's result.
        """
        end = bisect_left(self._scripts, at, key=lambda script: script.index)
        earlier = self._scripts[max(0, end - _LOOK_BACK) : end]
        if not earlier:
            return None
        command, output = command_line(item.get("command")), as_text(item.get("aggregated_output")).strip()
        under_way = [script for script in earlier if script.answered >= at]
        # Two may run the same command.
        under_way.sort(key=lambda script: (output != script.printed, output not in script.printed))
        answered = [script for script in reversed(earlier) if script.answered < at]
        # An old script that builds its commands must not excuse whatever is filed later.
        current = [*under_way, earlier[-1], *(script for script in answered if script.goes_on)]
        choices = (
            (script, spelling)
            for scripts, spelling, only_unfiled in (
                (under_way, command, True),
                (answered, command, True),
                (under_way, None, True),
                (current, command, False),  # in a loop
                (current, None, False),
            )
            for script in scripts
            if spelling in script.unfiled and (script.unfiled[spelling] > 0 or not only_unfiled)
        )
        script, spelling = next(choices, (None, None))
        if script is None:
            return earlier[-1].index
        script.unfiled[spelling] -= 1
        return script.index
