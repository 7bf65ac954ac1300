"""Codex's configuration and its login."""

import json
import tomllib
from pathlib import Path
from typing import Any

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, read_dotenv, read_json, read_toml, section, text_at

_CONFIG = ("-c", "--config")
_SUBSCRIPTION = "https://chatgpt.com/backend-api/codex"
_LOGIN_PORT = 1455
_LOCAL = {"ollama": "http://localhost:11434/v1", "lmstudio": "http://localhost:1234/v1"}


def prepare(plan: Plan) -> None:
    """Finds the base URL in Codex's configuration, and overrides it if it cannot be witnessed as it is."""
    folder = plan.folder("CODEX_HOME", plan.home / ".codex")
    unknown.prepare(plan)
    if fixed := plan.overriding(read_dotenv(folder / ".env")):
        plan.cannot_route(f"{folder / '.env'} sets {', '.join(fixed)}")

    config = _configuration(plan, folder)
    name = text_at(config, "model_provider") or "openai"
    if plan.command.has("--oss"):
        name = plan.command.value("--local-provider") or text_at(config, "oss_provider") or "ollama"
    if name in _LOCAL and not section(config, "model_providers", name):
        url = plan.environ.get("CODEX_OSS_BASE_URL") or _LOCAL[name]
        plan.set_base_url("CODEX_OSS_BASE_URL", plan.routing.via(url, main=True))
    else:
        _route(plan, config, name, read_json(folder / "auth.json"))


def _configuration(plan: Plan, folder: Path) -> Settings:
    config = {} if plan.command.has("--ignore-user-config") else read_toml(folder / "config.toml")
    if profile := plan.command.value("-p", "--profile") or text_at(config, "profile"):
        config = merged(
            config, section(config, "profiles", profile), read_toml(folder / f"{profile}.config.toml")
        )
    return merged(config, *map(_override, plan.command.values(*_CONFIG)))


def _route(plan: Plan, config: Settings, name: str, login: Settings) -> None:
    provider = section(config, "model_providers", name)
    uses_login = name == "openai" or provider.get("requires_openai_auth") is True
    needs_login = uses_login and not plan.environ.get("CODEX_API_KEY")
    is_subscriber = needs_login and login.get("tokens")
    if needs_login and not login:
        plan.login_ports.append(_LOGIN_PORT)
    default = _SUBSCRIPTION if is_subscriber else str(providers.OPENAI.url)
    keys = ["CODEX_API_KEY", "OPENAI_API_KEY"] if uses_login else []
    # The variable may be there for other programs, and a subscription's token is not for its host.
    in_environment = plan.environ.get("OPENAI_BASE_URL") if name == "openai" and not is_subscriber else None
    if name == "openai":
        setting = "openai_base_url"
        url = text_at(config, setting) or in_environment or default
    else:
        setting = f"model_providers.{name}.base_url"
        url = text_at(provider, "base_url") or default
        keys += filter(None, [text_at(provider, "env_key")])
    routed = plan.routing.via(url, keys, main=True, source=setting)
    if routed is None and url == in_environment:
        plan.routing.via(default, keys)  # recent versions pay that variable no heed
    # Given both before and after a subcommand, only the later -c options count.
    if routed and not plan.command.add("-c", f"{setting}={json.dumps(routed)}", after=_CONFIG):
        plan.cannot_route("a script starts Codex, which takes its base URL only as an option")


def _override(text: str) -> Settings:
    path, _, written = text.partition("=")
    try:
        value: Any = tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip()
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return section(value)
