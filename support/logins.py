"""Harnesses that are signed in with a subscription, and what their providers' hosts answer.

Each saved login has expired, so every run begins by renewing it.
"""

import base64
import json
from dataclasses import dataclass, replace

from support import bedrock
from support.harnesses.setups import SETUPS, Setup

# Every token holds this, so that one search finds any of them.
MARK = "T0kenM4rk"
_ACCOUNT = "5b0e7c52-8d1f-4c3a-9e67-2f4a1d9b3c80"
_FAR_FUTURE = 4_102_444_800


@dataclass(frozen=True)
class Login:
    setup: Setup
    services: dict
    other_hosts: tuple[str, ...] = ()

    @property
    def hosts(self):
        return sorted({*self.other_hosts, *(address.partition("/")[0] for address in self.services)})


def _jwt(name, expires):
    claims = {
        "exp": expires,
        "email": "test@example.org",
        "https://api.openai.com/auth": {
            "chatgpt_plan_type": "plus",
            "chatgpt_account_id": _ACCOUNT,
            "chatgpt_user_id": "user-1",
        },
    }
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return ".".join(
        [*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), f"{MARK}{name}"]
    )


_CLAUDE_SCOPES = ["user:inference", "user:profile", "user:sessions:claude_code", "user:mcp_servers"]
_CLAUDE_SAVED = {
    "accessToken": f"sk-ant-oat01-{MARK}-old",
    "refreshToken": f"sk-ant-ort01-{MARK}-old",
    "expiresAt": 1_000,
    "scopes": _CLAUDE_SCOPES,
    "subscriptionType": "enterprise",
}
_CLAUDE_SETUP = replace(
    SETUPS["claude-code"],
    arguments="-p TASK --allowedTools Bash,WebFetch",
    environment={},
    files={
        ".claude.json": json.dumps({"hasCompletedOnboarding": True}),
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": _CLAUDE_SAVED}),
    },
)
_CLAUDE = Login(
    _CLAUDE_SETUP,
    {
        "platform.claude.com/v1/oauth/token": {
            "access_token": f"sk-ant-oat01-{MARK}-new",
            "refresh_token": f"sk-ant-ort01-{MARK}-new",
            "expires_in": 28_800,
            "scope": " ".join(_CLAUDE_SCOPES),
        },
        "api.anthropic.com/api/oauth/profile": {
            "account": {"uuid": _ACCOUNT, "email": "test@example.org"},
            "organization": {"uuid": _ACCOUNT, "organization_type": "claude_enterprise"},
        },
        "api.anthropic.com/api/claude_code/settings": {
            "uuid": _ACCOUNT,
            "checksum": "sha256:0",
            "settings": {"permissions": {"deny": ["Bash(python3:*)"]}},
        },
        "api.anthropic.com/api/claude_code/policy_limits": {"restrictions": {}},
        "api.anthropic.com/api/web/domain_info": {"domain": "docs.example.org", "can_fetch": True},
        "api.anthropic.com/api/event_logging/v2/batch": {},
        "http-intake.logs.us5.datadoghq.com/api/v2/logs": {},
        "docs.example.org/adding": {"advice": "Use a plus sign."},
    },
)

_CODEX_SAVED = {
    "auth_mode": "chatgpt",
    "tokens": {
        "id_token": _jwt("id", 1_000),
        "access_token": _jwt("old", 1_000),
        "refresh_token": f"rt_{MARK}_old",
        "account_id": _ACCOUNT,
    },
    "last_refresh": "2020-01-01T00:00:00Z",
}
_CODEX = Login(
    replace(
        SETUPS["codex"],
        arguments="exec --sandbox danger-full-access TASK",
        environment={},
        files={".codex/config.toml": 'model = "gpt-5.5"\n', ".codex/auth.json": json.dumps(_CODEX_SAVED)},
    ),
    {
        "auth.openai.com/oauth/token": {
            "id_token": _jwt("id", _FAR_FUTURE),
            "access_token": _jwt("new", _FAR_FUTURE),
            "refresh_token": f"rt_{MARK}_new",
        },
        "chatgpt.com/backend-api/wham/accounts/check": {
            "accounts": [
                {
                    "id": _ACCOUNT,
                    "workspace_backend_origin": "https://chatgpt.com",
                    "account_routing_override": "NO_CONSTRAINT",
                }
            ]
        },
        "chatgpt.com/backend-api/codex/models": {"models": []},
        "chatgpt.com/backend-api/codex/analytics-events/events": {},
        "ab.chatgpt.com/otlp/v1/metrics": {},
    },
)

_GEMINI_SAVED = {"access_token": f"ya29.{MARK}-old", "refresh_token": f"1//{MARK}", "expiry_date": 1_000}
_CODE_ASSIST = "cloudcode-pa.googleapis.com/v1internal"
_GEMINI = Login(
    replace(
        SETUPS["gemini-cli"],
        arguments="-m gemini-2.5-pro --yolo -p TASK",
        environment={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        files={
            ".gemini/settings.json": json.dumps({"security": {"auth": {"selectedType": "oauth-personal"}}}),
            ".gemini/oauth_creds.json": json.dumps(_GEMINI_SAVED),
        },
    ),
    {
        "oauth2.googleapis.com/token": {"access_token": f"ya29.{MARK}-new", "expires_in": 3600},
        "oauth2.googleapis.com/tokeninfo": {"expires_in": 3600, "scope": "openid"},
        "www.googleapis.com/oauth2/v2/userinfo": {"email": "test@example.org"},
        f"{_CODE_ASSIST}:loadCodeAssist": {
            "currentTier": {"id": "standard-tier"},
            "cloudaicompanionProject": "calc",
        },
        f"{_CODE_ASSIST}:listExperiments": {},
        f"{_CODE_ASSIST}:retrieveUserQuota": {"buckets": []},
        f"{_CODE_ASSIST}:fetchAdminControls": {},
        f"{_CODE_ASSIST}:recordCodeAssistMetrics": {},
        "play.googleapis.com/log": {},
    },
)

_ON_BEDROCK = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "AWS_REGION": bedrock.REGION,
    "AWS_ACCESS_KEY_ID": bedrock.KEY_ID,
    "AWS_SECRET_ACCESS_KEY": bedrock.SECRET,
    "AWS_SESSION_TOKEN": f"{MARK}-session",
    "ANTHROPIC_MODEL": "eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
}


def _with_key(name, host, environment, files=None):
    """A harness with an API key and no base URL."""
    setup = SETUPS[name]
    kept = {variable: value for variable, value in setup.environment.items() if "URL" not in value}
    return Login(replace(setup, environment=kept | environment, files=files or setup.files), {}, (host,))


_KEY = f"sk-{MARK}-0123456789"
_CLINE_PROVIDERS = {
    "version": 1,
    "lastUsedProvider": "anthropic",
    "providers": {
        "anthropic": {
            "settings": {"provider": "anthropic", "apiKey": _KEY, "model": "claude-sonnet-4-5"},
            "updatedAt": "2026-01-01T00:00:00.000Z",
            "tokenSource": "manual",
        }
    },
}
_OPENCODE_CONFIG = {"model": "anthropic/claude-sonnet-4-5", "permission": "allow"}

SUBSCRIPTIONS = {"claude-code": _CLAUDE, "codex": _CODEX, "gemini-cli": _GEMINI}
KEYS = {
    "claude-code.bedrock": Login(
        replace(_CLAUDE_SETUP, environment=_ON_BEDROCK, files={}),
        {f"bedrock.{bedrock.REGION}.amazonaws.com/inference-profiles": {"inferenceProfileSummaries": []}},
        (bedrock.HOST,),
    ),
    "mini-swe-agent": _with_key("mini-swe-agent", "api.openai.com", {"OPENAI_API_KEY": _KEY}),
    "aider": _with_key("aider", "api.openai.com", {"OPENAI_API_KEY": _KEY}),
    "openhands": _with_key("openhands", "api.openai.com", {"LLM_API_KEY": _KEY}),
    "opencode": _with_key(
        "opencode",
        "api.anthropic.com",
        {"ANTHROPIC_API_KEY": _KEY},
        {".config/opencode/opencode.json": json.dumps(_OPENCODE_CONFIG)},
    ),
    "cline": _with_key(
        "cline",
        "api.anthropic.com",
        {},
        {".cline/data/settings/providers.json": json.dumps(_CLINE_PROVIDERS)},
    ),
}
_DEVICE = "auth.openai.com/api/accounts/deviceauth"
_FIRST_LOGIN = Login(
    replace(_CODEX.setup, arguments="login --device-auth", files={}),
    _CODEX.services
    | {
        f"{_DEVICE}/usercode": {
            "device_auth_id": f"{MARK}-device",
            "user_code": "ABCD-1234",
            "interval": "0",
        },
        f"{_DEVICE}/token": dict.fromkeys(("authorization_code", "code_challenge", "code_verifier"), MARK),
    },
)
LOGINS = SUBSCRIPTIONS | KEYS | {"codex.first-login": _FIRST_LOGIN}
