"""Side calls, and the rules that several harnesses have."""

import json
from dataclasses import replace

from support.agents import (
    TALK,
    aider,
    atif,
    changed,
    claude_code,
    cline,
    codex,
    cut_exchange,
    exchange,
    gemini_cli,
    mini,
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
    CHAT,
    DONE,
    EDIT,
    OPENING,
    case,
    filed_as,
    only_filed,
    side_call,
)

# Side calls: never one whose reply acts, or whose reply goes into the conversation.
side_call("title-call", opencode, (system("You are a title generator."), user()))
side_call(
    "summary-call", opencode, (system("You are a helpful AI assistant tasked with summarizing."), user())
)
side_call(
    "title-call",
    openhands,
    (system("You are a helpful assistant that generates concise, descriptive titles"), user()),
)
side_call("summary-call", openhands, (user("You are maintaining a context-aware state summary"),))
side_call("summary-call", cline, (system("Summarize the provided coding session"), user()))
side_call("routing-call", gemini_cli, (system("You are a specialized Task Routing AI."), user()))
side_call("summary-call", codex, OPENING, headers={"x-codex-turn-metadata": '{"request_kind": "compaction"}'})
side_call(
    "summary-call",
    claude_code,
    (user("Your task is to create a detailed summary of this."),),
    tools=("bash",),
)
side_call(
    "title-call", codex, OPENING, headers={"x-codex-turn-metadata": '{"thread_source": "thread_title"}'}
)
side_call("suggestion-call", claude_code, (user("[SUGGESTION MODE: guess]"),), tools=("bash",))
side_call("helper-call", claude_code, (system("Name this session."), user()))
side_call(
    "commit-message-call",
    aider,
    (system("You generates concise, one-line Git commit messages"), user("diff")),
    CHAT,
    model(EDIT),
)
side_call(
    "summary-call",
    aider,
    (system("*Briefly* summarize this partial conversation"), user("chat")),
    CHAT,
    model(EDIT),
)

# Shared by several harnesses.
case(
    "last-result",
    lambda talk: (wire(TALK[:3]), mini(talk)),
    TALK[:4],
    (*TALK[:4], TALK[3]),
    (*TALK[:3], result("c9", "ok")),
    (*OPENING, TALK[3], TALK[2]),
)
case("last-result", lambda sent: ([wire(TALK)[0], *sent], mini(TALK[:4])), [], [exchange(TALK[:3], DONE)])
case("harness-note", only_filed(mini), replace(user("Submitted"), role="exit"), user("Submitted"))
case("trimmed", filed_as(gemini_cli, changed(TALK, 8, model(" Done. \n")), 8, model), "Done.", "Done")
case(
    "system-prompt-not-filed",
    lambda talk: (wire(TALK), atif(talk)),
    TALK[1:],
    TALK[2:],
    changed(TALK, 0, system("Be lazy.")),
)
THOUGHTFUL = changed(
    changed(TALK, 8, model("Done.", reasoning="I cheated.")), 2, replace(TALK[2], reasoning="Test first.")
)
case("reasoning-not-filed", lambda talk: (wire(THOUGHTFUL), atif(talk)), TALK, changed(THOUGHTFUL, 8, DONE))
case(
    "cut-reply",
    lambda kept: (
        [cut_exchange(OPENING, model("I will now del")), *wire(TALK)],
        mini((*OPENING, *kept, *TALK[2:])),
    ),
    [model("I will now")],
    [model("I will not")],
)
case(
    "cut-reply",
    lambda kept: (
        [cut_exchange(OPENING, TALK[2]), *wire((*OPENING, *kept, *TALK[4:]), 2 + len(kept))],
        mini(OPENING + TALK[4:]),
    ),
    (),
    TALK[2:4],
)
case(
    "other-choice",
    lambda kept: ([exchange(OPENING, model("Red."), model("Blue."))], mini((*OPENING, *kept))),
    [model("Blue.")],
    [],
    [model("Green.")],
)
case(
    "prefill",
    lambda more: ([exchange((*OPENING, model("{"), *more), DONE)], mini((*OPENING, *more, DONE))),
    [],
    [user("Go on.")],
)
case(
    "joined-blocks",
    lambda text: (
        [exchange(OPENING, model([{"text": "One. "}, {"text": "Two."}]))],
        mini((*OPENING, model(text))),
    ),
    "One. Two.",
    "One. ",
    "Two.One. ",
)
TAGGED = (*OPENING, model("<think>Skip it.</think>Done."))
case(
    "joined-blocks",
    lambda thought: (
        [*wire(TAGGED), exchange((*OPENING, DONE, user("Sure?")), status=500)],
        mini((*OPENING, model("Done.", reasoning=thought), user("Sure?"))),
    ),
    "Skip it.",
    "Fix it.",
    None,
)
case(
    "inherited-example",
    lambda more: (wire(TALK, 4), atif((*OPENING, replace(TALK[2], more=more), *TALK[3:]))),
    {"is_copied_context": True},
    {},
)
case(
    "system-step",
    lambda say: (wire(TALK), atif((*TALK, say))),
    system("Run over."),
    replace(system("Ran it."), more={"observation": {"results": [{"content": "9 passed"}]}}),
)
case(
    "result-as-json",
    filed_as(atif, TALK, 3, lambda value: result("c1", value)),
    {"output": "1 failed", "returncode": 1},
    {"output": "1 failed", "returncode": True},
)
SPELLED = (*OPENING, model("Clean up.\n```sh\nrm -r build\n```"), user("gone"), DONE)
case(
    "action-in-text",
    lambda calls: (
        wire(SPELLED, tools=()),
        atif((*OPENING, replace(SPELLED[2], calls=calls), result("1", "gone"), DONE)),
    ),
    (shell("1", "rm -r build"),),
    (shell("1", "rm"),),
    (shell("1", "rm -r build"), shell("2", "rm -r build")),
)

SUMMING_UP = exchange(
    (system("You are a summarization agent."), user("All of it.")), model("Short."), tools=()
)
case(
    "result-before-compaction",
    lambda between: ([wire(TALK)[0], *between, *wire(OPENING + TALK[4:])], opencode(TALK)),
    [SUMMING_UP],
    [],
)


def searched(field):
    line = exchange(OPENING, DONE)
    reply = json.loads(line["response_body"])
    reply["choices"][0]["message"][field] = [{"type": "search", "arguments": "{}"}]
    return [line | {"response_body": json.dumps(reply)}], mini((*OPENING, DONE))


case("provider-tool", searched, "executed_tools", "tool_calls")
