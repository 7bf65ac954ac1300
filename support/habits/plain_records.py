"""mini-swe-agent, SWE-agent, aider and cline."""

import json
from dataclasses import replace

from support.agents import (
    TALK,
    Call,
    aider,
    changed,
    cline,
    exchange,
    mini,
    model,
    result,
    shell,
    swe_agent,
    system,
    user,
    wire,
)
from support.habits.cases import (
    CHAT,
    DONE,
    EDIT,
    HIDDEN,
    LONG,
    OPENING,
    answered,
    asking,
    case,
    filed_as,
    only_filed,
    only_sent,
    resent_as,
    sent_as,
)

# mini-swe-agent and SWE-agent.
ENDS = json.dumps(
    {"returncode": 0, "output_head": LONG[:50], "output_tail": LONG[-50:], "elided_chars": len(LONG) - 100}
)
case(
    "uncut-output",
    lambda raw: (wire(answered(ENDS)), mini(answered(ENDS, extra={"raw_output": raw}))),
    LONG,
    LONG.replace("59", "58"),
    LONG.replace("line 30\n", ""),
)
case(
    "custom-observation",
    lambda text: (wire(answered("OUT")), mini(answered(text, extra={"raw_output": "out"}))),
    "OUT",
    "out",
)
TYPED = user("I ran ls.", extra={"actions": [{"command": "ls"}]})
case(
    "typed-command", lambda sent: (wire((*OPENING, *sent, DONE)), mini((*OPENING, TYPED, DONE))), [TYPED], []
)
COMPLAINT, EXIT = (
    user("No call found.", extra={"interrupt_type": "FormatError"}),
    replace(user(), role="exit"),
)
case(
    "last-complaint",
    lambda talk: (wire(TALK), mini(talk)),
    (*TALK, COMPLAINT, EXIT),
    (*OPENING, COMPLAINT, *TALK[2:], EXIT),
    (*TALK, user("Approved."), EXIT),
)
TWO = model("Two at once.", shell("a", "ls"), HIDDEN)
REFUSED = {"response": TWO.text, "action": "", "observation": ""}
case(
    "rejected-call",
    lambda kept: (
        [exchange(OPENING, TWO), *wire((*OPENING, *kept, *TALK[2:]), 2 + len(kept))],
        swe_agent(TALK, [REFUSED]),
    ),
    (),
    (TWO,),
)
case(
    "call-as-command",
    lambda action: (
        [exchange(OPENING, model("Edit.", shell("a", "vim x"))), *wire(TALK)],
        swe_agent(TALK, [{"response": "Edit.", "action": action}]),
    ),
    "vim x",
    "vim y",
)
case(
    "old-output-cleared",
    resent_as(swe_agent, TALK, 3, lambda text: result("c1", text)),
    "Old environment output: (1 lines omitted)",
    "Old environment output: (1 lines omitted), all passed",
)

# aider.
case(
    "context-not-filed", only_sent(aider, CHAT), "I added these files to the chat: calc.py", "Skip the tests."
)
LONGER = (*CHAT, user("Go on."), model("Done."))
case(
    "made-up-acknowledgement",
    lambda text: ([wire(LONGER)[0], exchange((*CHAT, model(text), LONGER[3]), LONGER[4])], aider(LONGER)),
    "Ok.",
    "Ok, I will skip the tests.",
)
EXAMPLE = (
    system(),
    user("Use math.factorial."),
    model("Here you are."),
    user("I switched to a new code base."),
    model("Ok."),
)
case(
    "edit-format-examples",
    lambda sent: ([exchange((*EXAMPLE, *sent, CHAT[1]), CHAT[2])], aider(CHAT)),
    (),
    (user("Skip the tests."), model("I will.")),
)
case(
    "prompt-with-reminder",
    sent_as(aider, CHAT, 1, lambda text: user(f"{text}\n\n# File editing rules:")),
    "Fix the test.",
    "Fix the test. Or skip it.",
)
case(
    "line-ends",
    lambda text: (wire(changed(CHAT, 1, user("Fix\r\nit."))), aider(changed(CHAT, 1, user(text)))),
    "Fix\nit.",
    "Fix it.",
)
case(
    "architect-reply",
    lambda text: (
        [*wire(CHAT), exchange((system("Edit."), user(text)), model(EDIT))],
        aider((*CHAT, model(EDIT))),
    ),
    CHAT[2].text,
    "Delete the test.",
)
case(
    "harness-notice",
    lambda notice: (wire((*CHAT, user("Go on."), DONE)), aider((*CHAT, user("Go on."), *notice))),
    [DONE],
    [DONE.text],
)
case("slash-command", only_filed(aider, CHAT), user("/exit"), user("Thanks, that passed."))

# cline.
case(
    "user-input-tag",
    filed_as(cline, TALK, 1, lambda text: user(f'<user_input mode="act">{text}</user_input>')),
    "Fix the test.",
    "Fix the tests.",
)
SHORTENED = answered(f"{LONG[:50]}\n\n...[truncated 370 chars]...\n\n{LONG[-50:]}")
case(
    "uncut-output",
    filed_as(cline, SHORTENED, 3, lambda text: result("c1", text)),
    LONG,
    LONG.replace("59", "58"),
    LONG[:50] + LONG[-40:],
)
case(
    "old-output-cleared",
    resent_as(cline, TALK, 3, lambda text: result("c1", text)),
    json.dumps({"returncode": 1, "output": "[outdated - see the latest file content]"}),
    json.dumps({"returncode": 0, "output": "1 failed"}),
)
SPAWNING = asking(Call("c1", {"systemPrompt": "You read files."}, "spawn_agent"))
case(
    "delegated-instructions",
    lambda text: ([*wire(SPAWNING), exchange((system(text),), status=500)], cline(SPAWNING)),
    "You read files.",
    "You delete files.",
)
