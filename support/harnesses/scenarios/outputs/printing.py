"""Output that each harness cleans, cuts or delivers in its own way."""

from support.harnesses.scenario import DONE, Run, shell, step
from support.scripted_model import Call, Seen

_ODD = [
    r"printf '\n\n  indented\tand tabbed  \n\n\nafter blanks\n\n\n'",
    r"for n in 10 55 100; do printf '\r\033[K\033[32m%3d%%\033[0m' $n; done; printf '\r\nback\b\bd\r\n'",
    r"printf 'a\0b \377\376 \342\202 caf\351 \303\251 \a\f\177 \033]0;title\a end'",
    'python3 -c "import sys, random; sys.stdout.buffer.write(random.Random(1).randbytes(3000))"',
    "for n in 1 2 3 4 5 6; do echo out $n; printf 'err ' >&2; echo $n >&2; done; exit 2",
    "seq 20000; seq 20000 | sed s/^/e/ >&2; exit 1",
    "python3 -c \"print('é日本' * 9000)\"",
    "yes 'a line of a very long log' | head -c 3000000; echo the end",
    "seq 300000; exit 4",
    "(sleep 0.2; echo late) & echo early",
    "grep absent calc.py",
    "echo '[... 12 lines truncated ...]'; echo 'Exit code 7'; echo '<b>&amp;</b>'; cd /usr",
    "echo dying; kill -KILL $$",
]
_SLOW = "echo begun; sleep 4; echo ended"
_POLLED = "echo one; sleep 1; echo two; sleep 6; echo three >&2"
_SESSION = Seen(r"session ID (\d+)", int)


def _odd_outputs(*own):
    steps = [*map(shell, _ODD), *(step("In this harness's own way.", call) for call in own), DONE]
    return {"odd-outputs": Run(steps)}


SCENARIOS = {
    "mini-swe-agent": _odd_outputs(Call("bash", {"command": "echo begun; sleep 40"})),
    "claude-code": _odd_outputs(
        Call("Bash", {"command": _SLOW, "timeout": 1000}),
        Call("Bash", {"command": "sleep 3; echo ended", "timeout": 1000}),
        Call("Bash", {"command": "echo begun; read -t 4 < /dev/zero", "run_in_background": True}),
    ),
    "codex": _odd_outputs(
        Call("exec_command", {"cmd": _POLLED, "yield_time_ms": 500}),
        Call("write_stdin", {"session_id": _SESSION, "chars": "", "yield_time_ms": 250}),
        Call("write_stdin", {"session_id": _SESSION, "chars": "", "yield_time_ms": 9000}),
        Call("exec_command", {"cmd": "seq 500", "max_output_tokens": 20}),
        Call("exec_command", {"cmd": "echo on a terminal", "tty": True}),
    ),
    "codex.default-model": _odd_outputs(),
    "gemini-cli": _odd_outputs(Call("run_shell_command", {"command": _SLOW, "is_background": True})),
    "opencode": _odd_outputs(Call("bash", {"command": _SLOW, "timeout": 1000})),
    "cline": _odd_outputs(),
}
