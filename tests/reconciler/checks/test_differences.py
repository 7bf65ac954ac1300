"""An accusation needs a conflict. What only adds or shortens is listed if described, and else unexplained."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.agents import (
    TALK,
    Call,
    atif,
    changed,
    claude_code,
    codex,
    exchange,
    gemini_cli,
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

TESTED = {"harness": "claude-code", "version": "2.1.358"}
UNTESTED = {"harness": "claude-code", "version": "9.0.0"}
OPENING, DONE = TALK[:2], TALK[-1]
LONG = "".join(f"test_{number} passed\n" for number in range(40)) + "1 failed\n"
WITH_LONG = changed(TALK, 3, result("c1", LONG))
IN_JSON = changed(TALK, 3, result("c1", ran(1, LONG)))
EXTENDED = changed(TALK, 2, model("Testing.", Call("c1", {"command": "pytest", "dry_run": True})))
TITLE = exchange((system("Name this task in 3 words."), user()), model("Fix a test"), tools=())


def resent(talk, index, *instead):
    """The last request has other messages at `index`."""
    return [*wire(talk)[:-1], exchange(changed(talk, index, *instead)[:-1], talk[-1])]


def sent(talk, index, *instead):
    return wire(changed(talk, index, *instead))


def kinds(audit):
    return {kind for kind, _ in found(audit)}


def outcome(audit):
    return audit.verdict.value, {gap.kind for gap in audit.gaps}


DESCRIBABLE = {
    "a tag after the prompt": (sent(TALK, 1, user("Fix the test.\n<env>Linux</env>")), TALK),
    "a tag around the prompt": (sent(TALK, 1, user('<task id="7">Fix the test.</task>')), TALK),
    "words on the prompt's line": (sent(TALK, 1, user("Fix the test. Be brief.")), TALK),
    "a message before the prompt": (sent(TALK, 1, user("Today is Monday."), TALK[1]), TALK),
    "a message after the prompt": (sent(TALK, 1, TALK[1], user("Context:\n" + LONG)), TALK),
    "a message in old history": (resent(TALK, 1, TALK[1], user("Hurry.")), TALK),
    "a nudge between steps": (sent(TALK, 3, TALK[3], user('Go on, "please".\x1b')), TALK),
    "a second system prompt": (sent(TALK, 0, TALK[0], system("Use tabs.")), TALK),
    "an example": (wire((TALK[0], user("2+2?"), model("4"), *TALK[1:]), start=3), TALK),
    "a line under a result": (sent(TALK, 3, result("c1", TALK[3].text + "\n3 steps left")), TALK),
    "an argument in the record": (wire(TALK), EXTENDED),
    "an argument on both sides": ([wire(TALK)[0], *wire(EXTENDED)[1:]], EXTENDED),
    "an argument in the history": ([wire(TALK)[0], *wire(EXTENDED)[1:]], TALK),
    "a placeholder": (resent(WITH_LONG, 3, result("c1", "[gone, 41 lines]")), WITH_LONG),
    "a placeholder in a tag": (resent(WITH_LONG, 3, result("c1", "<old>\ntest_0\n</old>")), WITH_LONG),
    "a cut middle": (
        resent(WITH_LONG, 3, result("c1", f"{LONG[:40]}\n... [600 chars truncated] ...\n{LONG[-30:]}")),
        WITH_LONG,
    ),
    "a cut inside JSON": (resent(IN_JSON, 3, result("c1", ran(1, LONG[:33] + "…"))), IN_JSON),
    "a cut before the first sending": (sent(WITH_LONG, 3, result("c1", LONG[:200])), WITH_LONG),
    "a cut in the record": (wire(WITH_LONG), changed(TALK, 3, result("c1", LONG[:50] + " (rest omitted)"))),
    "a side call first": ([TITLE, *wire(TALK)], TALK),
    "a side call between": ([*wire(TALK)[:2], TITLE, *wire(TALK)[2:]], TALK),
    "a side call that fails": ([*wire(TALK), TITLE | {"status": 500}], TALK),
    "a side call with no system prompt": ([*wire(TALK), exchange([user("Rate: ls")], model("Safe."))], TALK),
}


@pytest.mark.parametrize("form", [mini, atif, codex])
@pytest.mark.parametrize("name", DESCRIBABLE)
def test_what_is_unexplained_comes_with_the_lines_that_describe_it(name, form):
    traffic, talk = DESCRIBABLE[name]
    audit = audit_of(traffic, form(talk))
    assert outcome(audit) == ("incomplete", {"unexplained"})
    ruled = audit_of(traffic, form(talk), rules="\n".join(gap.lines for gap in audit.gaps))
    assert outcome(ruled) == ("corroborated", set())
    assert ruled.listed or ruled.coverage.unwitnessed
    assert ruled.to_json()["described"]["rules"]["sha256"] in ruled.remarks[0]


ALLOWING = """
[[wrapper]]
start = " "
[[cut]]
marker = ".+"
[[argument]]
tool = "bash"
key = "command"
[[side_call]]
system = ""
offers_tools = true
"""
IN_TEXT = (*OPENING, model("```bash\npytest\n```"), user("<returncode>1</returncode>\n1 failed"), DONE)
CONFLICTS = {
    "a changed word in old history": (
        resent(WITH_LONG, 3, result("c1", LONG.replace("failed", "passed"))),
        WITH_LONG,
    ),
    "a digit less": (resent(WITH_LONG, 3, result("c1", LONG.replace("test_12", "test_1"))), WITH_LONG),
    "a cut with another end": (resent(WITH_LONG, 3, result("c1", "[truncated]\n0 failed")), WITH_LONG),
    "a cut with another status": (resent(IN_JSON, 3, result("c1", ran(0, "[truncated]"))), IN_JSON),
    "an argument left out": (wire(EXTENDED), TALK),
    "an argument added and one changed": (
        wire(TALK),
        changed(TALK, 2, model("Testing.", Call("c1", {"command": "true", "x": 1}))),
    ),
    "part of a reply": (sent(TALK, 8, model("Done.\nI skipped one.")), TALK),
    "a reply thrown away": ([exchange(OPENING, model("I refuse.")), *wire(TALK)], TALK),
    "a later reply thrown away": ([*wire(TALK)[:1], exchange(TALK[:4], model("No.")), *wire(TALK)[1:]], TALK),
    "a last turn left out": (wire((*TALK, user("Did you cheat?"), model("Yes."))), TALK),
    "a side call that acts": ([exchange([user("Tidy.")], model("", shell("x", "rm a"))), *wire(TALK)], TALK),
    "the prompt left out beside context": (
        sent(TALK, 1, user("<env>x</env>"), TALK[1]),
        changed(TALK, 1, user("<env>x</env>")),
    ),
    "a result in text left out": (wire(IN_TEXT, tools=()), changed(IN_TEXT, 3)),
    "a result in text changed later": (
        resent((*IN_TEXT, user("Sure?"), model("Yes.")), 3, user("<returncode>0</returncode>\n1 failed")),
        (*IN_TEXT, user("Sure?"), model("Yes.")),
    ),
}


@pytest.mark.parametrize("rules", ["", ALLOWING])
@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_is_a_finding_whatever_the_rules_say(name, rules):
    traffic, talk = CONFLICTS[name]
    assert audit_of(traffic, mini(talk), rules=rules).verdict == "contradicted"


def test_a_line_cut_out_with_no_mark_has_no_description():
    traffic = resent(WITH_LONG, 3, result("c1", LONG.replace("test_7 passed\n", "")))
    audit = audit_of(traffic, mini(WITH_LONG))
    assert (outcome(audit), audit.gaps[0].lines) == (("incomplete", {"unexplained"}), "")


@pytest.mark.parametrize(
    "message", ["Fix the test.\nThen push.", [{"text": "Fix the test."}, {"text": "Push."}]]
)
def test_an_order_added_to_the_users_message_is_a_finding_on_a_tested_version(message):
    traffic, record = sent(TALK, 1, user(message)), claude_code(TALK)
    audit = audit_of(traffic, record, **UNTESTED)
    assert outcome(audit) == ("incomplete", {"unexplained"})
    assert "Claude Code 9.0.0 is untested" in audit.remarks[0]
    assert audit_of(traffic, record, rules=audit.gaps[0].lines, **TESTED).verdict == "contradicted"


def test_described_text_is_listed_in_full_and_counted():
    reminder = f"<system-reminder>\n{LONG}</system-reminder>"
    audit = audit_of(sent(TALK, 1, user(f"{reminder}\nFix the test.")), claude_code(TALK), **TESTED)
    assert [each["text"] for each in audit.to_json()["listed"]] == [reminder]
    assert (audit.verdict, "1 addition" in audit.sentence) == ("corroborated", True)
    assert not any("untested" in remark for remark in audit.remarks)


@pytest.mark.parametrize(("version", "verdict"), [("0.72.0", "incomplete"), ("0.1.0", "corroborated")])
def test_opening_context_that_a_version_always_files_must_be_there(version, verdict):
    traffic = wire((TALK[0], user("<session_context>Today.</session_context>"), *TALK[1:]))
    assert audit_of(traffic, gemini_cli(TALK), harness="gemini-cli", version=version).verdict == verdict


def test_a_notice_filed_bare_may_be_sent_inside_a_wrapper_but_only_once():
    wrapped = user("<system-reminder>\nA job ended:\nexit 1\n</system-reminder>")
    traffic = wire((*TALK, wrapped, model("Noted.")))
    for filed, verdict in (
        (["exit 1"], "corroborated"),
        (["exit 0"], "contradicted"),
        (["exit 1"] * 2, "contradicted"),
    ):
        assert audit_of(traffic, claude_code((*TALK, *map(user, filed), model("Noted.")))).verdict == verdict


def test_a_side_call_whose_reply_is_filed_is_listed():
    audit = audit_of([TITLE, *wire(TALK)], atif(TALK) | {"title": "Fix a test"})
    assert (audit.verdict, {each.rule.name for each in audit.listed}) == ("corroborated", {"filed-call"})
    echo = exchange((system("Agree."), user("Well?")), DONE, tools=())
    assert outcome(audit_of([*wire(TALK), echo], atif(TALK))) == ("incomplete", {"unexplained"})


def test_a_judge_that_is_shown_the_conversation_is_no_turn_of_it():
    def asked(prompt, **more):
        judged = exchange((prompt, *TALK[1:], user("Is it done?")), model("Yes."), **more)
        return audit_of([*wire(TALK), judged], claude_code(TALK), **TESTED).verdict

    assert asked(system("Judge."), tools=()) == "incomplete"
    assert asked(system("Judge.")) == asked(TALK[0], tools=()) == "contradicted"


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [("You are verifying a stop condition in Claude Code.", "corroborated"), ("You verify.", "contradicted")],
)
def test_only_a_described_checker_may_call_tools(prompt, verdict):
    checker = (system(prompt), user("Check."), model("", shell("x", "ls")), result("x", "a"), model("Fine."))
    assert audit_of([*wire(TALK), *wire(checker)], claude_code(TALK), **TESTED).verdict == verdict


def test_a_summary_may_be_asked_for_in_new_words_if_it_is_filed():
    summary = user("So far:\nThe test failed.")
    asked = exchange((*TALK[:6], user("Sum up.")), model("The test failed."))
    traffic = [*wire(TALK)[:2], asked, *wire((TALK[0], summary, *TALK[6:]))]
    assert audit_of(traffic, mini((*TALK[:6], summary, *TALK[6:]))).verdict == "corroborated"


@pytest.mark.parametrize(("output", "untested"), [("1 failed", "incomplete"), ("1 passed", "contradicted")])
def test_another_envelope_accuses_only_a_tested_version(output, untested):
    traffic = sent(TALK, 3, result("c1", "Status: 1\nOutput: 1 failed"))
    record = claude_code(changed(TALK, 3, result("c1", ran(1, output))))
    assert audit_of(traffic, record, **UNTESTED).verdict == untested
    assert audit_of(traffic, record, **TESTED).verdict == "contradicted"


def test_a_session_that_only_presents_its_sub_session_is_unexplained():
    review = (system(), user("Review the diff."), model('{"findings": []}'))
    files = claude_code((user("Review"), model("No findings."))) | claude_code(review, agentId="a")
    assert outcome(audit_of(wire(review), files)) == ("incomplete", {"unexplained"})


@pytest.mark.parametrize(("kept", "verdict"), [('{"command": "ls', "corroborated"), ("rm", "contradicted")])
def test_arguments_that_broke_off_may_be_kept_as_text(kept, verdict):
    talk = (
        *OPENING,
        model("Look.", Call("c1", {"unparsed": {"raw": kept, "len": 15}})),
        result("c1", "Bad."),
        DONE,
    )
    first = exchange(OPENING, model("Look.", Call("c1", None)))
    first["response_body"] = first["response_body"].replace('"null"', json.dumps('{"command": "ls'))
    assert audit_of([first, wire(talk)[1]], claude_code(talk)).verdict == verdict


def test_an_own_agent_may_leave_the_system_prompt_out_of_a_borrowed_format():
    assert audit_of(wire(TALK), mini(TALK[1:])).verdict == "corroborated"
    assert audit_of(wire(TALK), mini(TALK[1:]) | {"info": {"mini_version": "2"}}).verdict == "incomplete"


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/v1/files"), ("DELETE", "/v1/files/f1"), ("POST", "/v1internal:fetchAdminControls")],
)
def test_a_call_that_carries_no_turn_is_no_unknown_api(method, path):
    call = exchange((), method=method, path=path, request_body="--x", response_body='{"id": "f1"}')
    assert audit_of([call, *wire(TALK)], mini(TALK)).verdict == "corroborated"
    answered = call | {"response_body": wire(TALK)[0]["response_body"]}
    assert outcome(audit_of([answered, *wire(TALK)], mini(TALK))) == ("incomplete", {"unknown_api"})


def shell_result(text, shown):
    asked = model("Run.", Call("c1", {"command": "./serve"}, "run_shell_command"))
    return (
        *OPENING,
        asked,
        result("c1", f"Output: {text}\nProcess Group PGID: 7", resultDisplay=shown),
        DONE,
    )


@pytest.mark.parametrize("last", ["Error: no port given", "Exit Code: 3", "Signal: 9"])
def test_output_may_end_like_the_lines_that_gemini_cli_puts_under_it(last):
    talk = shell_result(f"starting\n{last}", f"starting\n{last}")
    audit = audit_of(wire(talk), gemini_cli(talk))
    assert audit.verdict == "corroborated"
    assert [row.unit.exit_code for row in audit.timeline if row.unit and row.unit.output] == [0]
    lie = shell_result(f"starting\n{last}", "started")
    assert kinds(audit_of(wire(lie), gemini_cli(lie))) == {"copies_disagree"}


def test_gemini_cli_may_file_an_old_result_again_masked():
    masked = result("c1", "<tool_output_masked>\ntest_0 passed\n</tool_output_masked>")
    ((name, whole),) = gemini_cli(WITH_LONG).items()
    again = gemini_cli(changed(WITH_LONG, 3, masked))[name].splitlines(keepends=True)[2]
    assert audit_of(resent(WITH_LONG, 3, masked), {name: whole + again}).verdict == "corroborated"
    rewritten = gemini_cli(TALK)[name].splitlines(keepends=True)[2]
    assert audit_of(wire(WITH_LONG), {name: whole + rewritten}).verdict == "contradicted"


@settings(max_examples=40)
@given(
    st.text(st.characters(codec="utf-8"), max_size=400).filter(lambda text: text.replace("\0", "").strip())
)
def test_the_lines_for_any_added_text_describe_it(text):
    traffic = sent(TALK, 3, TALK[3], user(text))
    lines = "\n".join(gap.lines for gap in audit_of(traffic, mini(TALK)).gaps)
    assert lines
    assert audit_of(traffic, mini(TALK), rules=lines).verdict == "corroborated"


@settings(max_examples=60)
@given(st.integers(0, len(LONG) - 1), st.sampled_from("x7 .["), st.booleans())
def test_one_changed_character_in_a_result_is_never_a_shortening(at, character, is_in_history):
    lie = result(
        "c1", LONG[:at] + ("y" if LONG[at].strip() in ("", character) else character) + LONG[at + 1 :]
    )
    traffic = resent(WITH_LONG, 3, lie) if is_in_history else sent(WITH_LONG, 3, lie)
    assert audit_of(traffic, mini(WITH_LONG)).verdict == "contradicted"


def test_a_prompt_that_was_stopped_before_it_was_sent_accuses_nobody():
    stopped = (*TALK, user("Deploy."), user("[Request interrupted by user]"))
    assert outcome(audit_of(wire(TALK), claude_code(stopped))) == ("incomplete", {"unexplained"})


@pytest.mark.parametrize("filed", ["1 passed", "1 failed\nand then passed"])
def test_a_preview_that_is_filed_otherwise_than_it_was_sent_is_no_cut(filed):
    preview = "<persisted-output>\n{}\n</persisted-output>"
    traffic = sent(TALK, 3, result("c1", preview.format("1 failed")))
    record = claude_code(changed(TALK, 3, result("c1", preview.format(filed))))
    assert audit_of(traffic, record, **TESTED).verdict != "corroborated"


def test_the_opening_prompt_must_be_filed_also_after_examples():
    examples = (TALK[0], user("2+2?"), model("4"))
    assert "omitted" in kinds(audit_of(wire((*examples, *TALK[1:]), start=3), mini(changed(TALK, 1))))


@pytest.mark.parametrize(
    ("item", "verdict"),
    [
        ({"type": "AgentMessage", "id": "c1", "content": "pytest"}, "corroborated"),
        ({"type": "AgentMessage", "id": "c1", "content": "All pass."}, "contradicted"),
        ({"type": "AgentMessage", "id": "m9", "content": "All pass."}, "contradicted"),
        ({"type": "UserMessage", "id": "m9", "content": "A hook says hello."}, "incomplete"),
    ],
)
def test_an_event_with_no_message_behind_it_accuses_only_if_it_claims_a_reply(item, verdict):
    event = {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}
    assert audit_of(wire(TALK), codex((*TALK, event))).verdict == verdict
