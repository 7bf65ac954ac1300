"""A refusal reaches the model through a real harness, and a harness that the agent starts stays in the run."""

import pytest

from support import harnesses
from support.harnesses import install, live
from support.harnesses.scenario import DONE, Run, shell, step
from support.tools import missing

pytestmark = [pytest.mark.live, pytest.mark.extended, pytest.mark.usefixtures("home")]

INNER = "Say who you are"
ANSWER = [step("I am the inner one.")]


def play(setup, scenario, tmp_path):
    (result,) = harnesses.run(setup, scenario, tmp_path / "live", options=["--require-isolation"])
    assert live.faults(result) == []
    return (tmp_path / "live" / "first.log").read_text(), result["audit"]


@pytest.mark.parametrize("setup", ["claude-code", "codex", "gemini-cli"])
def test_the_model_is_told_what_the_user_can_type(setup, tmp_path):
    steps = [shell("curl -s https://docs.example.org", gives="firsthand allow docs.example.org"), DONE]
    said, _ = play(setup, Run(steps, variables={"FIRSTHAND_VERDICT_SECONDS": "200"}), tmp_path)
    assert "firsthand: the sandbox refused docs.example.org; --allow-host" in said
    assert "CORROBORATED" in said and "1 tool call" in said


def sessions(audit):
    return [(each["harness"], each["record"]) for each in audit["started_sessions"]]


@pytest.mark.parametrize(
    ("option", "record"),
    [
        ("--session-id 00000000-0000-4000-8000-000000000000", "compared"),  # its file is read first
        ("--session-id ffffffff-ffff-4fff-bfff-ffffffffffff", "compared"),
        ("--no-session-persistence", "unchecked"),
    ],
)
def test_claude_code_starts_claude_code(tmp_path, option, record):
    steps = [
        shell(f"claude -p '{INNER}' {option} --allowedTools Bash < /dev/null", gives="the inner one"),
        DONE,
    ]
    inner = [shell("echo made > inner.txt; cat inner.txt", gives="made"), *ANSWER]
    _, audit = play("claude-code", Run(steps, helpers={INNER: inner}), tmp_path)
    assert sessions(audit) == [("claude-code", record)]
    assert not any("another session" in each["why"] for each in audit["unchecked"])


def test_claude_code_starts_codex(tmp_path):
    if not install.is_installed("codex"):
        missing("codex")
    provider = "{name='mock', base_url='$ANTHROPIC_BASE_URL/v1', env_key='ANTHROPIC_AUTH_TOKEN'}"
    options = f'-m gpt-5.5 -c model_provider=mock -c "model_providers.mock={provider}"'
    command = f"{install.program('codex')} exec {options} '{INNER}' < /dev/null"
    asides = {r'"input": \[': ANSWER[0].reply}  # a request to the Responses API
    _, audit = play(
        "claude-code", Run([shell(command, gives="the inner one"), DONE], asides=asides), tmp_path
    )
    assert sessions(audit) == [("codex", "unchecked")]
