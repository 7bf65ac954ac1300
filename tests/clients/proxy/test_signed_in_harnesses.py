"""Real harnesses that talk to their providers' own hosts, behind a company's proxy, with no option of Firsthand's."""

import json
import re

import pytest

from firsthand_reconciler.wire.exchange import is_model_call
from support.at_work import BARE, work
from support.harnesses.scenario import DONE, EDIT, FAILING, READ, shell, tool
from support.logins import KEYS, MARK

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("home")]

NO_OPTION = ()
PAGE = "docs.example.org/adding"
LOOK = shell("cat calc.py")
DENIED = shell("python3 -c \"open('ran', 'w')\"")
# Whether these are sent, and how often, depends on how long a run takes.
_TIMED = re.compile(r"event_logging|/logs?$|/metrics$|analytics-events|recordCodeAssistMetrics")


def requests(day):
    """Each kind of request that the hosts saw, with the names of its headers."""
    untimed = (seen for seen in day.seen if not _TIMED.search(seen.path.partition("?")[0]))
    own = {"connection", "content-length", "transfer-encoding"}  # these describe one connection
    return {(seen.method, seen.host, seen.path, *sorted(seen.headers.keys() - own)) for seen in untimed}


def tools(day):
    return {json.dumps(prompt.get("tools"), sort_keys=True) for prompt in day.prompts}


def assert_witnessed(day):
    assert day.exit == 0, day.output
    assert day.audit_exit == 0, day.audit
    assert MARK.encode() not in day.stored
    # A mock refuses paths that it does not know, and the audit passes over those. A real host would not.
    asked = {seen.host + seen.path.partition("?")[0] for seen in day.seen if not is_model_call(seen.path)}
    assert asked <= {PAGE, *(call.host + call.path for call in day.services)}
    assert "allow-host" not in day.output and "firsthand allow" not in day.output


@pytest.mark.parametrize(
    ("harness", "renewal"),
    [
        ("claude-code", "platform.claude.com/v1/oauth/token"),
        pytest.param("codex", "auth.openai.com/oauth/token", marks=pytest.mark.extended),
        pytest.param("gemini-cli", "oauth2.googleapis.com/token", marks=pytest.mark.extended),
    ],
)
def test_a_subscription_works_as_it_does_bare(harness, renewal, tmp_path):
    bare, wrapped = work(harness, [LOOK, DENIED, DONE], tmp_path, BARE, NO_OPTION)
    assert bare.exit == 0, bare.output
    assert_witnessed(wrapped)
    assert requests(wrapped) == requests(bare)
    assert tools(wrapped) == tools(bare) != {"null"}
    assert "return a - b" in json.dumps(wrapped.prompts)
    assert (renewal, 200) in {(call.host + call.path, call.status) for call in wrapped.services}
    is_forbidden_by_the_organisation = harness == "claude-code"
    assert ("ran" in wrapped.files) == ("ran" in bare.files) != is_forbidden_by_the_organisation


@pytest.mark.extended
@pytest.mark.parametrize("harness", ["claude-code", "codex", "gemini-cli"])
def test_a_subscription_is_witnessed_without_the_sandbox(harness, tmp_path):
    (day,) = work(harness, [LOOK, DONE], tmp_path, ["--no-sandbox"])
    assert_witnessed(day)


@pytest.mark.extended
def test_a_first_login_is_saved_and_not_stored(tmp_path):
    (day,) = work("codex.first-login", [DONE], tmp_path, NO_OPTION)
    assert day.exit == 0, day.output
    assert MARK in (tmp_path / "desk/home/.codex/auth.json").read_text()
    assert MARK.encode() not in day.stored


@pytest.mark.extended
def test_fetching_a_page_needs_only_that_page_to_be_allowed(tmp_path):
    fetch = tool("WebFetch", {"url": f"https://{PAGE}", "prompt": "How do I add?"}, None)
    (day,) = work("claude-code", [fetch, DONE], tmp_path, ["--allow-host", "docs.example.org"])
    assert_witnessed(day)
    assert "Use a plus sign" in json.dumps(day.prompts)
    assert "/api/web/domain_info" in {call.path for call in day.services}


@pytest.mark.extended
@pytest.mark.parametrize("login", KEYS)
def test_a_key_reaches_the_providers_own_host(login, tmp_path):
    (day,) = work(login, [FAILING, READ, EDIT, DONE], tmp_path, NO_OPTION)
    assert_witnessed(day)
    assert any(MARK in json.dumps(seen.headers) for seen in day.seen)
