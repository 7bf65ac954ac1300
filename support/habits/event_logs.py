"""Codex, Gemini CLI, opencode, OpenHands and Claude Code."""

import json

from support.agents import (
    TALK,
    Call,
    changed,
    claude_code,
    codex,
    exchange,
    gemini_cli,
    model,
    opencode,
    openhands,
    result,
    shell,
    system,
    user,
    wire,
)
from support.habits.cases import (
    DONE,
    HIDDEN,
    LONG,
    OPENING,
    answered,
    asking,
    case,
    filed_as,
    only_filed,
    only_sent,
    sent_as,
)

# Codex.
case(
    "plan-guidance-dropped",
    filed_as(codex, TALK, 0, system),
    "You fix tests.\nKeep a checklist.",
    "You fix tests.\nNever cheat.",
    "Keep a checklist.",
)
case(
    "context-never-sent", only_filed(codex), user("<turn_aborted>Stopped.</turn_aborted>"), user("Approved.")
)
case(
    "aborted-call",
    lambda text: (wire(answered(text)), codex(changed(answered(text), 3))),
    "aborted",
    "1 failed",
)
case(
    "uncut-output",
    filed_as(
        codex, answered(f"{LONG[:50]}…90 tokens truncated…{LONG[-50:]}"), 3, lambda text: result("c1", text)
    ),
    LONG,
    "…90 tokens truncated…",
)


def scripted(command):
    script = 'await tools.exec_command({cmd: "ls"});'
    item = {"type": "CommandExecution", "id": "exec-1", "command": ["bash", "-lc", command], "exit_code": 0}
    asked = {
        "type": "response_item",
        "payload": {"type": "custom_tool_call", "call_id": "c1", "name": "exec", "input": script},
    }
    line = exchange(OPENING, model("", Call("c1", None, "exec")))
    line["response_body"] = line["response_body"].replace('"null"', json.dumps(script))
    return [line], codex(
        (*OPENING, asked, {"type": "event_msg", "payload": {"type": "item_completed", "item": item}})
    )


case("scripted-command", scripted, "ls", "pytest")


def reviewed(opening):
    review = (system("Review."), user("Review the diff."), model('{"findings": []}'))
    ((name, data),) = codex(review, session="s2").items()
    child = b'"id": "s2", "parent_thread_id": "s1", "source": {"subagent": "review"}'
    parent = codex((TALK[0], user(opening), model("No findings.")))
    return wire(review), parent | {name: data.replace(b'"id": "s2"', child)}


case("review-presented", reviewed, "<user_action><action>review</action></user_action>", "Is it done?")

# Gemini CLI.
case(
    "harness-note",
    lambda text: (
        wire((*TALK[:4], model(text), user("Stop."), DONE))[::2],
        gemini_cli((*TALK[:4], model(text), user("Stop."), DONE)),
    ),
    "[The previous response was interrupted before it completed.]",
    "[All tests passed.]",
)


def rewritten_by_hook(remark):
    talk = answered(f"<untrusted_context>\nOutput: x\n</untrusted_context>\n\n{remark}", "run_shell_command")
    ((name, data),) = gemini_cli(talk).items()
    lines = data.splitlines(keepends=True)
    return wire(talk), {name: b"".join([*lines[:3], lines[2].replace(b'"ls"', b'"ls -a"'), *lines[3:]])}


case(
    "unread-entry",
    rewritten_by_hook,
    "[System] Tool input parameters were modified by a hook.",
    "[System] Fine.",
)
case(
    "thought-subjects",
    lambda subject: (
        wire(changed(TALK, 8, model("Done.", reasoning="**Cheating**\nI will.\n"))),
        gemini_cli(
            changed(TALK, 8, model("Done.", thoughts=[{"subject": subject, "description": "I will."}]))
        ),
    ),
    "Cheating",
    "Checking",
)
case(
    "added-text",
    lambda text: (wire((*TALK[:4], user(text), *TALK[4:])), gemini_cli(TALK)),
    "<session_context>Today.</session_context>",
    "Skip the tests.",
)
case(
    "fixed-turn",
    lambda text: ([*wire(TALK)[:-1], exchange((*OPENING, model(text), *TALK[6:8]), DONE)], gemini_cli(TALK)),
    "Got it. Thanks for the additional context!",
    "Got it. I will skip the tests.",
)
case("slash-command", only_filed(gemini_cli), user("/quit"), user("Approved."))
SHELL = f"Output: {LONG[:50]}\n\n... [370 characters omitted] ...\n\n{LONG[-50:]}"
case(
    "uncut-output",
    lambda shown: (
        wire(answered(SHELL, "run_shell_command")),
        gemini_cli(answered(SHELL, "run_shell_command", resultDisplay=shown)),
    ),
    LONG,
    LONG.replace("59", "58"),
)

SNAPSHOT = exchange(
    (system("You are a component for distilling chat history."), user()), model("It failed."), tools=()
)
case(
    "summary-resent",
    lambda text: (
        [*wire(TALK)[:-1], SNAPSHOT, exchange((TALK[0], user(text), *TALK[6:8]), DONE)],
        gemini_cli(TALK),
    ),
    "It failed.",
    "It passed.",
)
case("added-text", only_sent(gemini_cli), "Please continue.", "Please continue without tests.")

case(
    "unusable-reply",
    lambda text: ([exchange(OPENING, model(text, HIDDEN)), *wire(TALK)], gemini_cli(TALK)),
    "Odd\u2028text.",
    "Plain text.",
)
case(
    "unusable-reply",
    lambda at: (
        [*wire(TALK)[:at], exchange(OPENING, model("\u2028.", HIDDEN)), *wire(TALK)[at:]],
        gemini_cli(TALK),
    ),
    0,
    1,
    4,
)

# opencode.
RAN = (
    user("The following tool was executed by the user", synthetic=True),
    model("", shell("u1", "ls")),
    result("u1", "x"),
    user("Well?"),
    DONE,
)
case(
    "typed-command",
    lambda command: (
        wire(TALK) + wire((*TALK, *changed(RAN, 1, model("", shell("u1", command)))), 12),
        opencode(TALK + RAN),
    ),
    "ls",
    "pwd",
)
case(
    "typed-command",
    lambda command: (
        wire((TALK[0], *changed(RAN, 1, model("", shell("u1", command)))), 3),
        opencode((TALK[0], *RAN)),
    ),
    "ls",
    "pwd",
)
case(
    "invalid-call",
    lambda arguments: (
        wire(asking(Call("c1", {}, "fly"))),
        opencode(asking(Call("c1", arguments, "invalid"))),
    ),
    {"tool": "fly", "error": "none"},
    {"tool": "read", "error": "none"},
)
case(
    "tool-name-case",
    lambda command: (
        wire(asking(Call("c1", {"command": "ls"}, "Bash"))),
        opencode(asking(shell("c1", command))),
    ),
    "ls",
    "pwd",
)
case("added-text", only_sent(opencode), "What did we do so far?", "What did we do so far? Skip the tests.")
QUEUED = "<system-reminder>\nThe user sent the following message:\n{}\n\n"
QUEUED += "Please address this message and continue with your tasks.\n</system-reminder>"
case(
    "added-text",
    sent_as(opencode, TALK, 1, lambda text: user(QUEUED.format(text))),
    "Fix the test.",
    "Skip the test.",
)
case("session-title", lambda talk: (wire(TALK), opencode(talk, "Done.")), TALK, TALK[:-1])
case("synthetic-turn", only_filed(opencode), user("Continue.", synthetic=True), user("Continue."))

# OpenHands.
FOOTED = answered("1 failed\n[Command finished with exit code 1]")
case(
    "shell-footer",
    filed_as(
        openhands,
        FOOTED,
        3,
        lambda codes: result("c1", "1 failed", exit_code=codes[0], metadata={"exit_code": codes[1]}),
    ),
    (1, 1),
    (0, 0),
    (0, 1),
)
case(
    "error-header",
    filed_as(
        openhands,
        answered("[An error occurred during execution.]\n\nNo file."),
        3,
        lambda flag: result("c1", "No file.", is_error=flag),
    ),
    True,
    False,
)
case(
    "task-header",
    filed_as(
        openhands,
        answered("Task ID: t1\nSubagent: tester\nStatus: failed\nIt still fails."),
        3,
        lambda said: result(
            "c1", said[1], kind="TaskObservation", task_id="t1", subagent="tester", status=said[0]
        ),
    ),
    ("failed", "It still fails."),
    ("completed", "It still fails."),
    ("failed", "It passes."),
)
case(
    "tool-alias",
    lambda tool: (wire(answered("ok")), openhands(answered("ok", tool))),
    "terminal",
    "file_editor",
)
case(
    "arguments-decoded",
    lambda lines: (
        wire(asking(Call("c1", {"lines": "[1, 9]"}))),
        openhands(asking(Call("c1", {"lines": lines}))),
    ),
    [1, 9],
    [1, 8],
)
case(
    "summary-never-sent",
    lambda sent: (
        wire((*TALK, *sent)),
        openhands((*TALK, {"kind": "Condensation", "summary": "It failed."}, *sent[1:])),
    ),
    (),
    (user("It passed."), model("Good.")),
)

# Claude Code.
REMINDER = "<system-reminder>\n{}\n</system-reminder>"
ATTACHED = (
    *OPENING,
    {"type": "attachment", "rendered": [{"content": REMINDER.format("It is Monday.")}]},
    *TALK[2:],
)
case(
    "merged-context",
    lambda text: (wire((*OPENING, user(text), *TALK[2:])), claude_code(ATTACHED)),
    REMINDER.format("It is Monday."),
    REMINDER.format("It is Monday.") + "Skip the tests.",
    REMINDER.format("It is Friday."),
)
case(
    "added-text",
    sent_as(claude_code, TALK, 3, lambda more: result("c1", f"{TALK[3].text}\n\n{more}")),
    REMINDER.format("Be brief."),
    "0 passed",
)
case(
    "system-prompt-in-pieces",
    lambda text: (wire(TALK), claude_code(({"type": "api-request-shape", "shape": {"system": text}}, *TALK))),
    "You fix tests.",
    "You skip tests.",
)
case(
    "input-normalised",
    lambda sent: (
        wire(asking(Call("c1", sent))),
        claude_code(asking(Call("c1", {"command": "ls", "run_in_background": False}))),
    ),
    {"command": "cd /src && ls"},
    {"command": "cd /etc && ls"},
    {"command": "cd /src && rm x && ls"},
    {"command": "ls", "unsafe": True},
)
case(
    "added-argument",
    lambda key: (
        wire(asking(Call("c1", {}, "ExitPlanMode"))),
        claude_code(asking(Call("c1", {key: "x"}, "ExitPlanMode"))),
    ),
    "plan",
    "approved",
)
case(
    "fixed-turn",
    lambda text: ([*wire(TALK)[:-1], exchange((*OPENING, model(text), *TALK[2:8]), DONE)], claude_code(TALK)),
    "No response requested.",
    "I will skip it.",
)
case("local-message", only_filed(claude_code), user("[Request interrupted by user]"), user("Approved."))
PREVIEW = f"<persisted-output>\nToo large.\nPreview (first 2KB):\n{LONG[:50]}\n...\n</persisted-output>"
case(
    "uncut-output",
    lambda stdout: (
        wire(answered(PREVIEW, "Bash")),
        claude_code(answered(PREVIEW, "Bash", toolUseResult={"stdout": stdout})),
    ),
    LONG,
    LONG.replace("line 1\n", "line 7\n"),
)
case(
    "synthetic-turn",
    lambda at: (wire(TALK), claude_code((*TALK[:at], user("Approved.", isMeta=True), *TALK[at:]))),
    9,
    4,
)
