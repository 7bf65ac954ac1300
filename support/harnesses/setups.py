"""Each harness as its user would have set it up, with a scripted model for a provider and nothing of Firsthand's.

Settings stay at their defaults, telemetry and update checks included, but for those that answer a question.
"""

import json
from dataclasses import dataclass, field, replace

from support.harnesses import toolboxes

KEY = "sk-dummy-5f0c1e7a9b3d4c68"


@dataclass(frozen=True)
class Setup:
    """Its texts may hold the placeholders that `Desk.fill` knows."""

    harness: str
    toolbox: type
    arguments: str
    environment: dict
    files: dict = field(default_factory=dict)  # under HOME
    options: str = ""  # of `firsthand run`
    resume: str | None = None
    interactive: str | None = None
    ready: str = ""  # what the terminal shows once a prompt can be typed
    submit: tuple[str, ...] = ("Enter",)
    quit: tuple[str, ...] = ("/exit",)
    gives_up_on_429: bool = False
    creates_state: str = ""  # run before two start at once, if both creating their state can crash one
    version: str | None = None  # of the harness, if not the one that was tried


_OPENAI = {"OPENAI_API_BASE": "URL/v1", "OPENAI_API_KEY": KEY}

# Prices cannot be fetched without a network.
_MINI_CONFIGURED = {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
_MINI = Setup(
    "mini-swe-agent",
    toolboxes.Mini,
    "-m openai/gpt-4o -t TASK -y --exit-immediately",
    _MINI_CONFIGURED | _OPENAI,
    interactive="-m openai/gpt-4o -y --exit-immediately",
    ready="What do you want to do",
    submit=("Escape", "Enter"),
    quit=(),
)

_AIDER_OPTIONS = (
    "--model openai/gpt-4o --yes-always --no-pretty --no-fancy-input --no-show-release-notes "
    "--auto-test --test-cmd 'python3 test_calc.py' calc.py"
)
_LIMITS = {
    "max_input_tokens": 128_000,
    "max_output_tokens": 4096,
    "litellm_provider": "openai",
    "mode": "chat",
}
_AIDER = Setup(
    "aider",
    toolboxes.Aider,
    f"{_AIDER_OPTIONS} --message TASK",
    _OPENAI,
    {".aider.model.metadata.json": json.dumps(dict.fromkeys(["openai/gpt-4o", "gpt-4o-mini"], _LIMITS))},
    resume=f"{_AIDER_OPTIONS} --restore-chat-history --message TASK",
    interactive=_AIDER_OPTIONS,
    ready="Repo-map",
)


def _opencode_files(package):
    model = {"limit": {"context": 128_000, "output": 4096}}
    provider = {
        "npm": package,
        "options": {"baseURL": "URL/v1", "apiKey": "{env:MOCK_KEY}"},
        "models": {"m1": model},
    }
    config = {"provider": {"mock": provider}, "model": "mock/m1", "permission": "allow"}
    return {".config/opencode/opencode.json": json.dumps(config)}


_OPENCODE = Setup(
    "opencode",
    toolboxes.Opencode,
    "run --auto TASK",
    {"MOCK_KEY": KEY},
    _opencode_files("@ai-sdk/openai-compatible"),
    resume="run --auto --continue TASK",
    interactive="",
    ready="Ask anything",
    creates_state="opencode session list",
)

_CLINE_PROVIDER = {
    "settings": {"provider": "openai-compatible", "apiKey": KEY, "model": "m1", "baseUrl": "URL/v1"},
    "updatedAt": "2026-01-01T00:00:00.000Z",
    "tokenSource": "manual",
}
_CLINE_SETTINGS = {
    "version": 1,
    "lastUsedProvider": "openai-compatible",
    "providers": {"openai-compatible": _CLINE_PROVIDER},
}
_CLINE = Setup(
    "cline",
    toolboxes.Cline,
    "--yolo TASK",
    {"CLINE_DISABLE_CLINE_PASS_NOTICE": "1"},
    {".cline/data/settings/providers.json": json.dumps(_CLINE_SETTINGS)},
)

_OPENHANDS = Setup(
    "openhands",
    toolboxes.OpenHands,
    "--headless --override-with-envs -t TASK",
    {"LLM_BASE_URL": "URL/v1", "LLM_MODEL": "openai/gpt-4o", "LLM_API_KEY": KEY},
    resume="--headless --override-with-envs --resume --last -t TASK",
    interactive="--override-with-envs --always-approve --exit-without-confirmation",
    ready="Type your message",
)
_OPENHANDS_SAVED = {"kind": "Agent", "llm": {"model": "openai/gpt-4o", "api_key": KEY, "base_url": "URL/v1"}}

_CODEX_UNATTENDED = """sandbox_mode = "danger-full-access"
approval_policy = "never"
projects."PROJECT".trust_level = "trusted"
"""
_CODEX_PROVIDER = """model_provider = "mock"
model_providers.mock.name = "mock"
model_providers.mock.base_url = "URL/v1"
model_providers.mock.env_key = "MOCK_KEY"
model_providers.mock.wire_api = "responses"
"""
_CODEX = Setup(
    "codex",
    toolboxes.Codex,
    "exec TASK",
    {"MOCK_KEY": KEY},
    {".codex/config.toml": f'model = "gpt-5.5"\n{_CODEX_UNATTENDED}{_CODEX_PROVIDER}'},
    resume="exec resume --last TASK",
)

_CLAUDE_OPTIONS = "--permission-mode acceptEdits --allowedTools Bash,Read,Edit,Write,Agent"
_CLAUDE_STATE = {"hasCompletedOnboarding": True, "projects": {"PROJECT": {"hasTrustDialogAccepted": True}}}
_CLAUDE = Setup(
    "claude-code",
    toolboxes.ClaudeCode,
    f"-p TASK {_CLAUDE_OPTIONS}",
    {"ANTHROPIC_BASE_URL": "URL", "ANTHROPIC_AUTH_TOKEN": KEY},
    {".claude.json": json.dumps(_CLAUDE_STATE)},
    resume=f"-p TASK --continue {_CLAUDE_OPTIONS}",
    interactive=_CLAUDE_OPTIONS,
    ready="accept edits",
)

_GEMINI = Setup(
    "gemini-cli",
    toolboxes.GeminiCli,
    "-m gemini-2.5-pro --yolo -p TASK",
    {"GOOGLE_GEMINI_BASE_URL": "URL", "GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
    {".gemini/settings.json": json.dumps({"security": {"auth": {"selectedType": "gemini-api-key"}}})},
    resume="-m gemini-2.5-pro --yolo --resume latest -p TASK",
    interactive="-m gemini-2.5-pro --yolo",
    ready="Type your message",
    quit=("/quit",),
)

_SWE_AGENT = Setup(
    "swe-agent",
    toolboxes.SweAgent,
    "run --agent.model.name openai/gpt-4o --agent.model.api_base URL/v1 --agent.model.per_instance_cost_limit 0 "
    "--agent.model.retry.min_wait 1 --agent.model.retry.max_wait 1 --env.deployment.type local "
    "--env.repo.type preexisting --env.repo.repo_name PROJECT --env.repo.reset false --problem_statement.text TASK "
    "--output_dir ../trajectories",
    {"OPENAI_API_KEY": KEY, "PIP_NO_INDEX": "1"},
)

SETUPS = {
    setup.harness: setup
    for setup in (_MINI, _AIDER, _OPENCODE, _CLINE, _OPENHANDS, _CODEX, _CLAUDE, _GEMINI, _SWE_AGENT)
} | {
    "mini-swe-agent.text": replace(
        _MINI,
        toolbox=toolboxes.MiniText,
        arguments=f"{_MINI.arguments} -o run.traj.json -c mini_textbased.yaml --model-class litellm_textbased "
        "-c model.model_kwargs.api_base=URL/v1",
        environment=_MINI_CONFIGURED | {"OPENAI_API_KEY": KEY},
        interactive=None,
    ),
    "mini-swe-agent.anthropic": replace(
        _MINI,
        arguments=_MINI.arguments.replace("openai/gpt-4o", "anthropic/claude-sonnet-4-5"),
        environment=_MINI_CONFIGURED,
        files={".config/mini-swe-agent/.env": f"ANTHROPIC_API_BASE=URL\nANTHROPIC_API_KEY={KEY}\n"},
        interactive=None,
    ),
    "aider.dotenv": replace(
        _AIDER,
        arguments=f"{_AIDER.arguments} --llm-history-file .aider.llm.history",
        environment={},
        files=_AIDER.files | {".env": f"OPENAI_API_BASE=URL/v1\nOPENAI_API_KEY={KEY}\n"},
    ),
    "opencode.anthropic": replace(_OPENCODE, files=_opencode_files("@ai-sdk/anthropic")),
    "cline.act": replace(
        _CLINE,
        toolbox=toolboxes.ClineActing,
        arguments="--act --auto-approve true TASK",
        resume="--tui --id SESSION",
        interactive="--tui",
        ready="m1",
    ),
    "openhands.saved": replace(
        _OPENHANDS,
        arguments="--headless -t TASK",
        environment={},
        files={".openhands/agent_settings.json": json.dumps(_OPENHANDS_SAVED)},
    ),
    "codex.websocket": replace(
        _CODEX,
        arguments="exec -c model=gpt-5.5 TASK",
        environment={"CODEX_API_KEY": KEY},
        files={".codex/config.toml": f'model = "gpt-5.5"\nopenai_base_url = "URL/v1"\n{_CODEX_UNATTENDED}'},
        gives_up_on_429=True,
    ),
    "codex.default-model": replace(
        _CODEX,
        toolbox=toolboxes.CodexScripting,
        files={".codex/config.toml": _CODEX_UNATTENDED + _CODEX_PROVIDER},
        interactive="",
        ready="›",
    ),
    "codex.own-sandbox": replace(_CODEX, arguments="exec --sandbox workspace-write TASK"),
    "claude-code.settings": replace(
        _CLAUDE,
        environment={"ANTHROPIC_API_KEY": KEY},
        files={".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": "URL"}})},
        interactive=None,
    ),
    "gemini-cli.key-only": replace(
        _GEMINI,
        options="--upstream URL",
        environment={"GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        files={},
        interactive=None,
    ),
    "gemini-cli.default-model": replace(_GEMINI, arguments="--yolo -p TASK"),
}
