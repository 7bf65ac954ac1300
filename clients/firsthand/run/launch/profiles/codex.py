import json
import tomllib
from typing import Any

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, read_json, read_toml, section, text_at

_CONFIG = ("-c", "--config")
_SUBSCRIPTION = "https://chatgpt.com/backend-api/codex"
_LOCAL = {"ollama": "http://localhost:11434/v1", "lmstudio": "http://localhost:1234/v1"}


def prepare(plan: Plan) -> None:
    folder = plan.folder("CODEX_HOME", plan.home / ".codex")
    unknown.prepare(plan)

    config = {} if plan.command.has("--ignore-user-config") else read_toml(folder / "config.toml")
    if profile := plan.command.value("-p", "--profile") or text_at(config, "profile"):
        config = merged(
            config, section(config, "profiles", profile), read_toml(folder / f"{profile}.config.toml")
        )
    config = merged(config, *map(_override, plan.command.values(*_CONFIG)))
    name = text_at(config, "model_provider") or "openai"
    if plan.command.has("--oss"):
        name = plan.command.value("--local-provider") or text_at(config, "oss_provider") or "ollama"
    provider = section(config, "model_providers", name)
    if name in _LOCAL and not provider:
        url = plan.environ.get("CODEX_OSS_BASE_URL") or _LOCAL[name]
        plan.variables["CODEX_OSS_BASE_URL"] = plan.routing.via(url, main=True)
        return

    uses_login = name == "openai" or provider.get("requires_openai_auth") is True
    is_subscriber = (
        uses_login and not plan.environ.get("CODEX_API_KEY") and read_json(folder / "auth.json").get("tokens")
    )
    plan.login_hosts += ["auth.openai.com"] if is_subscriber else []
    default = _SUBSCRIPTION if is_subscriber else str(providers.OPENAI.url)
    keys = ["CODEX_API_KEY", "OPENAI_API_KEY"] if uses_login else []
    if name == "openai":
        setting = "openai_base_url"
        # The variable may be there for other programs, and a subscription's token is not for its host.
        in_environment = None if is_subscriber else plan.environ.get("OPENAI_BASE_URL")
        url = text_at(config, setting) or in_environment or default
    else:
        setting = f"model_providers.{name}.base_url"
        url = text_at(provider, "base_url") or default
        keys += filter(None, [text_at(provider, "env_key")])
    routed = plan.routing.via(url, keys, main=True, source=setting)
    # Given both before and after a subcommand, only the later -c options count.
    if not plan.command.add("-c", f"{setting}={json.dumps(routed)}", after=_CONFIG):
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
