import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand.run.launch.event import masked
from firsthand.run.launch.recognising import recognise
from firsthand.run.settings import parse_json
from firsthand.run.witness.follower import Earlier
from firsthand_proto.errors import FirsthandError

KEY = "sk-0123456789abcdefghij"


@pytest.mark.parametrize(
    ("command", "harness"),
    [
        ("/opt/bin/mini", "mini-swe-agent"),
        ("python3.12 -u -m minisweagent", "mini-swe-agent"),
        ("uvx mini-swe-agent==2.4.6", "mini-swe-agent"),
        ("python -X dev -m aider", "aider"),
        ("uvx --python 3.12 --from aider-chat[help] aider", "aider"),
        ("uv run --with codex sweagent", "swe-agent"),
        ("pipx run openhands", "openhands"),
        ("npx -y @openai/codex@latest", "codex"),
        ("npx @anthropic-ai/claude-code", "claude-code"),
        ("env -u X A=1 nice -n 5 timeout 1.5h claude", "claude-code"),
        ("node node_modules/@google/gemini-cli/bundle/gemini.js", "gemini-cli"),
        ("bunx opencode-ai@1.19.5", "opencode"),
        ("node node_modules/cline/bin/cline", "cline"),
        ("python agent.py codex", None),
        ("python -c aider", None),
        ("echo claude", None),
        ("minicom", None),
        ("python", None),
    ],
)
def test_a_harness_is_recognised_behind_launchers(command, harness):
    argv = shlex.split(command)
    assert recognise(argv, "") == (harness and (harness, len(argv)))


def test_a_harness_is_recognised_under_another_name(tmp_path):
    (tmp_path / "claude").touch(0o755)
    (tmp_path / "cc").symlink_to("claude")
    assert recognise(["cc", "-p"], str(tmp_path)) == ("claude-code", 1)


@pytest.mark.parametrize(
    ("upstream", "openai", "anthropic"),
    [
        (None, "https://api.openai.com/v1", "https://api.anthropic.com"),
        ("http://model:8000", "http://model:8000/v1", "http://model:8000"),
        ("http://model:8000/v1/", "http://model:8000/v1", "http://model:8000"),
        ("https://gateway/team", "https://gateway/team", "https://gateway/team"),
    ],
)
def test_any_command_gets_the_providers_variables(launch, upstream, openai, anthropic):
    run = launch("agent", upstream=upstream)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        assert run.reaches(run.environ[name] + "/chat/completions") == f"{openai}/chat/completions"
    assert run.reaches(run.environ["ANTHROPIC_BASE_URL"] + "/v1/messages") == f"{anthropic}/v1/messages"


@pytest.mark.parametrize(
    ("environ", "upstream", "path", "headers", "target"),
    [
        ({}, "http://m/base", "/any/path?x=1", {}, "http://m/base/any/path?x=1"),
        ({}, None, "/v1/responses", {}, "https://api.openai.com/v1/responses"),
        ({}, None, "/v1/messages", {"anthropic-version": "1"}, "https://api.anthropic.com/v1/messages"),
        ({"OPENAI_BASE_URL": "http://m/v1"}, None, "/chat/completions", {}, "http://m/v1/chat/completions"),
        (
            {"OPENAI_BASE_URL": "http://m/v1"},
            None,
            "/v1/chat/completions",
            {},
            "http://m/v1/chat/completions",
        ),
        (
            {"OPENAI_API_BASE": "http://m"},
            None,
            "/v1/messages",
            {"anthropic-version": "1"},
            "http://m/v1/messages",
        ),
        ({"ANTHROPIC_BASE_URL": "http://m"}, None, "/v1/messages", {}, "http://m/v1/messages"),
        ({"OPENAI_BASE_URL": "http://m"}, "http://n", "/v1/responses", {}, "http://n/v1/responses"),
    ],
)
def test_a_path_under_the_proxy_goes_to_the_upstream(launch, environ, upstream, path, headers, target):
    run = launch("agent", environ=environ, upstream=upstream)
    assert run.reaches(run.environ["FIRSTHAND_PROXY_URL"] + path, **headers) == target


def test_the_harness_gets_neither_keys_nor_the_way_to_the_ledger(launch):
    environ = {"OPENAI_API_KEY": KEY, "COPY": f"Bearer {KEY}", "FIRSTHAND_SERVER": "db:1", "KEPT": "yes"}
    run = launch(f"env OPENAI_BASE_URL=https://me:pw@m/v1 agent --key {KEY}", environ=environ)
    assert not any(secret in str((run.argv, run.environ)) for secret in (KEY, "db:1", "pw@"))
    assert run.environ["KEPT"] == "yes"
    assert run.key_destinations == {"https://me:pw@m"}
    assert run.plan.routing.public_upstream == "https://m/v1"


def test_a_projects_dotenv_is_respected_but_cannot_draw_the_users_key(launch):
    files = {"project/.env": "OPENAI_BASE_URL=http://elsewhere/v1"}
    run = launch("agent", files)
    assert run.reaches(run.environ["OPENAI_BASE_URL"]) == "http://elsewhere/v1"
    assert launch("agent", files, {"OPENAI_API_KEY": KEY}).key_destinations == {"https://api.openai.com"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_codex_follows_its_profile_and_overrides(launch, encoding):
    config = '[profiles.work]\r\nmodel_provider = "corp"\r\n[model_providers.corp]\r\nenv_key = "CORP"\r\n'
    command = "codex exec -p work -c model_providers.corp.base_url=http://corp/ai -- -c"
    run = launch(command, {".codex/config.toml": config.encode(encoding)}, {"CORP": KEY})
    assert run.reaches(run.last("model_providers.corp.base_url=")) == "http://corp/ai"
    assert (run.argv[-2:], run.key_destinations) == (["--", "-c"], {"http://corp"})


def test_codex_with_a_subscription_keeps_its_own_backend(launch):
    run = launch(
        "codex", {".codex/auth.json": '{"tokens": {"access_token": "t"}}'}, {"OPENAI_BASE_URL": "http://m"}
    )
    assert (run.argv, run.plan.routing.upstream) == (["codex"], "https://chatgpt.com/backend-api/codex")


def test_claude_code_keeps_the_settings_that_it_was_given(launch):
    given = json.dumps({"model": "m", "env": {"ANTHROPIC_BASE_URL": "http://corp"}})
    run = launch(f"claude --settings '{given}' -p hi")
    settings = json.loads(Path(run.argv[2]).read_text())
    assert (settings["model"], run.argv[3:]) == ("m", ["-p", "hi"])
    assert run.reaches(settings["env"]["ANTHROPIC_BASE_URL"] + "/v1") == "http://corp/v1"


def test_aiders_own_files_are_overridden_on_its_command_line(launch):
    files = {".aider.conf.yml": "openai-api-base: http://m/v1\n", ".env": "DEEPSEEK_API_BASE=http://d\n"}
    run = launch("aider", files)
    assert run.reaches(run.last("--openai-api-base=")) == "http://m/v1"
    assert run.reaches(run.last("--set-env=DEEPSEEK_API_BASE=") + "/x") == "http://d/x"


def test_mini_swe_agents_yaml_is_overridden(launch):
    run = launch("mini -c own.yaml", {"project/own.yaml": "model: {model_kwargs: {api_base: 'http://m/v1'}}"})
    assert run.reaches(run.last("model.model_kwargs.api_base=")) == "http://m/v1"


def test_opencode_routes_only_providers_on_plain_http(launch):
    config = '{ // mine\n"provider": {"own": {"options": {"baseURL": "{env:BASE}/v1"},}}}'
    run = launch(
        "opencode", {"project/opencode.jsonc": config}, {"BASE": "http://m", "ANTHROPIC_API_KEY": KEY}
    )
    routed = json.loads(run.environ["OPENCODE_CONFIG_CONTENT"])["provider"]
    assert {name: run.reaches(provider["options"]["baseURL"]) for name, provider in routed.items()} == {
        "own": "http://m/v1",
    }


def test_what_cline_changes_in_its_copy_of_the_settings_is_kept(launch, tmp_path):
    settings = {
        "providers": {"cline": {"settings": {"baseUrl": "http://m", "auth": {"refreshToken": "old"}}}}
    }
    run = launch("cline", {".cline/data/settings/providers.json": json.dumps(settings)})
    copy = Path(run.environ["CLINE_PROVIDER_SETTINGS_PATH"])
    copy.write_text(
        json.dumps(json.loads(copy.read_text().replace("old", "new")) | {"lastUsedProvider": "x"})
    )
    run.plan.cleanup.close()
    kept = json.loads((tmp_path / ".cline/data/settings/providers.json").read_text())
    assert kept.pop("lastUsedProvider") == "x"
    assert kept == {
        "providers": {"cline": {"settings": {"baseUrl": "http://m", "auth": {"refreshToken": "new"}}}}
    }


@pytest.mark.parametrize("command", ["mini", "mini -o run.traj.json", "aider"])
def test_two_runs_at_once_do_not_share_a_file(launch, command):
    first, second = launch(command), launch(command)
    assert first.argv == command.split()
    assert second.plan.record != first.plan.record
    assert str(second.plan.record.root / second.plan.record.patterns[0]) in second.argv[-1]


def test_a_script_that_starts_a_harness_keeps_its_arguments(launch):
    run = launch("./start.sh -c x", harness="codex", upstream="http://m")
    assert run.argv == ["./start.sh", "-c", "x"]
    assert "may not be witnessed" in run.plan.remarks[0]


def test_a_bad_variable_of_another_provider_stops_nothing(launch):
    run = launch("agent", environ={"OLLAMA_API_BASE": "localhost:11434"})
    assert run.environ["OLLAMA_API_BASE"] == "localhost:11434"
    assert "OLLAMA_API_BASE" in run.plan.remarks[0]


def test_naming_a_shared_store_still_picks_sessions(launch, tmp_path):
    assert launch("codex", record=tmp_path / ".codex/sessions").plan.record.session_pattern
    assert launch("mini -o a", record=Path("b")).plan.record.earlier is Earlier.OVERWRITTEN


@pytest.mark.parametrize(
    ("command", "files", "options", "message"),
    [
        ("agent", {}, {"upstream": "localhost:8000"}, "--upstream is 'localhost:8000'"),
        ("env OPENAI_BASE_URL=ftp://me:pw@m agent", {}, {}, "OPENAI_BASE_URL is 'm'"),
        ("codex", {".codex/config.toml": "model ="}, {}, "config.toml"),
        ("aider", {".aider.conf.yml": "a: [\nb"}, {}, "not YAML"),
        ("claude", {".claude/settings.json": "[" * 100_000}, {}, "settings.json"),
        ("agent", {}, {"record": Path("../state/embedded")}, "Firsthand's own folder"),
    ],
)
def test_bad_input_is_named(launch, command, files, options, message):
    with pytest.raises(FirsthandError, match=message):
        launch(command, files, **options)


@given(
    st.recursive(
        st.text('/*,]}"\\a\n'), lambda inner: st.lists(inner) | st.dictionaries(st.text("/*"), inner)
    )
)
def test_comments_are_removed_only_outside_strings(value):
    assert parse_json(f"/* a */ {json.dumps(value)} // b") == value


def test_each_openhands_run_has_its_own_folder_for_tmux(launch):
    first, second = (
        launch("openhands", environ={"TMUX_TMPDIR": "/tmp"}).environ["TMUX_TMPDIR"] for _ in "12"
    )
    assert first != second and Path(first).is_dir() and Path(second).is_dir()


def test_secrets_on_the_command_line_are_masked():
    argv = [
        "a",
        "--api-key",
        "one",
        "--agent.model.api_key=two",
        "-k",
        "three",
        "say hunter2hunter2",
        "--max-tokens",
        "9",
    ]
    assert masked(argv, {"DB_PASSWORD": "hunter2hunter2"}) == [
        *("a", "--api-key", "[secret]", "--agent.model.api_key=[secret]", "-k", "[secret]"),
        *("say [secret]", "--max-tokens", "9"),
    ]
