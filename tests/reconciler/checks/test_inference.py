"""What the rest of a record shows about a step that is missing, added or moved."""

import pytest

from support.agents import (
    TALK,
    aider,
    changed,
    codex,
    cut_exchange,
    json_lines,
    mini,
    model,
    ran,
    result,
    shell,
    system,
    user,
    wire,
)
from support.audits import audit_of, found

OPENING, PART, DONE = TALK[:2], model("I will now del"), model("Done.")
CLOSED = "litellm.APIConnectionError: peer closed connection (incomplete chunked read)"
RESET = "litellm.APIConnectionError: [Errno 104] Connection reset by peer"


def kinds(audit):
    return [kind for kind, _ in found(audit)]


@pytest.mark.parametrize(
    ("cuts", "filed", "expected"),
    [
        ([PART], [PART, CLOSED], []),
        ([PART], [model("I will"), CLOSED], []),
        ([PART], [CLOSED], ["omitted"]),
        ([PART], [RESET], []),
        ([PART], ["^C again to exit"], []),
        ([model("")], [CLOSED], []),
        ([model(""), PART], [CLOSED, RESET], []),
        ([model("First"), PART], [model("First"), CLOSED, RESET], []),
        ([PART, model("Second")], [RESET, model("Second"), CLOSED], []),
        ([model("First"), PART], [model("First"), CLOSED, CLOSED], ["omitted"]),
    ],
)
def test_aider_must_file_a_broken_reply_only_if_it_says_that_it_read_to_the_break(cuts, filed, expected):
    traffic = [*(cut_exchange(OPENING, cut) for cut in cuts), *wire((*OPENING, DONE))]
    audit = audit_of(traffic, aider((*OPENING, *filed, DONE)))
    assert (kinds(audit), audit.gaps) == (expected, ())


def test_an_event_that_lacks_its_blank_line_never_reached_aider():
    cut = cut_exchange(OPENING, PART)
    traffic = [cut | {"response_body": cut["response_body"].rstrip()}, *wire((*OPENING, DONE))]
    assert audit_of(traffic, aider((*OPENING, CLOSED, DONE))).verdict == "corroborated"


def test_a_reply_moved_into_another_is_reported_where_it_stands():
    talk = (*OPENING, model("Add calc.py."), user("Added."), model("One.  \n\nTwo."))
    record = aider((*OPENING, talk[3], model("One.  \n\nAdd calc.py.\n\nTwo.")))
    line = record[".aider.chat.history.md"].decode().split("\n").index("Add calc.py.") + 1
    assert ("omitted", f"line {line}") in found(audit_of(wire(talk, tools=()), record))


STOCK = "minisweagent.agents.interactive.InteractiveAgent"
IN_TEXT = model("```bash\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n```")
TWO_CALLS = model("Submitting.", shell("a", "ls"), shell("b", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))
OUTPUT = user("<returncode>0</returncode>\n<output>\n</output>")


@pytest.mark.parametrize(
    ("ending", "status", "agent", "expected"),
    [
        ([IN_TEXT], "Submitted", STOCK, []),
        ([IN_TEXT, OUTPUT], "Submitted", STOCK, [("fabricated", "messages[3]")]),
        ([IN_TEXT, OUTPUT], "LimitsExceeded", STOCK, []),
        ([IN_TEXT, OUTPUT], "Submitted", "mine.Agent", []),
        ([TWO_CALLS, result("a", ran(0, "x")), result("b", ran(-1, ""))], "Submitted", STOCK, []),
        (
            [TWO_CALLS, result("a", ran(0, "x")), result("b", ran(0, "ok"))],
            "Submitted",
            STOCK,
            [("fabricated", "messages[4]")],
        ),
    ],
)
def test_the_command_that_submits_has_no_result_in_mini_swe_agent(ending, status, agent, expected):
    talk = (*OPENING, *ending)
    record = mini(talk) | {"info": {"exit_status": status, "config": {"agent_type": agent}}}
    assert list(found(audit_of(wire(talk), record))) == expected


def said(role, text):
    content = [{"type": "input_text", "text": text}]
    return {
        "type": "response_item",
        "payload": {"type": "message", "id": text, "role": role, "content": content},
    }


def fork_of(*lines):
    meta = {
        "id": "s2",
        "forked_from_id": "s1",
        "parent_thread_id": "s1",
        "base_instructions": {"text": TALK[0].text},
    }
    return json_lines("rollout-s2.jsonl", [{"type": "session_meta", "payload": meta}, *lines])


def test_a_line_that_a_fork_copied_and_its_parent_lacks_is_reported_in_the_parent():
    history = [said("system", TALK[0].text), said("user", TALK[1].text), said("assistant", DONE.text)]
    traffic, fork = wire((*OPENING, DONE)), fork_of(*history)
    assert audit_of(traffic, codex((TALK[0], *history)) | fork).verdict == "corroborated"
    audit = audit_of(traffic, codex((TALK[0], *history[1:])) | fork)
    assert ("rollout-s1.jsonl", "line 2") in {(f.place.file, f.place.entry) for f in audit.findings}


def test_a_forks_copy_does_not_stand_in_for_a_line_that_its_parent_lacks():
    rules, task, answer = system("Be brief."), user("Look at calc.py."), model("It subtracts.")
    history = [said("system", rules.text), said("user", TALK[1].text), said("assistant", DONE.text)]
    own = [said("user", task.text), said("assistant", answer.text)]
    talk = (TALK[0], rules, TALK[1], DONE, task, answer)
    assert (
        audit_of(wire(talk), codex((TALK[0], *history)) | fork_of(*history, *own)).verdict == "corroborated"
    )
    audit = audit_of(wire(talk), codex((TALK[0], *history[1:])) | fork_of(*history, *own))
    assert [(f.place.file, f.place.entry) for f in audit.findings] == [("rollout-s1.jsonl", "line 2")]


def test_a_last_result_does_not_stand_in_for_an_earlier_one_with_the_same_words():
    first, second = model("One.", shell("a", "true")), model("Two.", shell("b", "true"))
    talk = (*OPENING, first, result("a", "ok"), user("Again."), second, result("b", "ok"))
    assert list(found(audit_of(wire(talk), mini(changed(talk, 3))))) == [("omitted", "messages[3]")]
