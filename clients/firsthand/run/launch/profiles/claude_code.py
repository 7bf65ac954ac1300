"""Claude Code's settings files can set any variable, and override the environment."""

import json
import sys
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.network import network_settings
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, parse_json, read_json, section
from firsthand_proto.errors import FormatError

_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


def prepare(plan: Plan) -> None:
    """Changes Claude Code's settings only if they would lead it around the proxy."""
    unknown.prepare(plan)
    given = _given_settings(plan)
    user = read_json(plan.folder("CLAUDE_CONFIG_DIR", plan.home / ".claude") / "settings.json")
    project = [read_json(plan.cwd / ".claude" / name) for name in ("settings.json", "settings.local.json")]
    managed = _variables(read_json(_MANAGED / "managed-settings.json"))
    in_files = _variables(user, *project, given) | managed
    # A cloned project does not get to choose the proxy and the authorities by which the model is reached.
    plan.configured = {name: value for name, value in in_files.items() if not network_settings({name: value})}
    plan.configured |= network_settings(_variables(user, given) | managed)

    overrides = plan.overriding(in_files)
    for variable, url in _base_urls(plan).items():
        routed = plan.routing.unversioned(url, providers.ANTHROPIC.keys, main=True, source=variable)
        plan.set_base_url(variable, routed)
        if routed and variable in in_files:
            overrides[variable] = routed
    if fixed := sorted(overrides.keys() & managed.keys()):
        plan.cannot_route(f"Claude Code's managed settings set {', '.join(fixed)}")
    if overrides:
        _override(plan, given, overrides)


def _variables(*files: Settings) -> dict[str, str]:
    return {name: str(value) for name, value in section(merged(*files), "env").items()}


def _base_urls(plan: Plan) -> dict[str, str]:
    """By their variables, the one that its model calls go to first."""
    settings = plan.harness_environ
    region = settings.get("AWS_REGION") or "us-east-1"
    resource = settings.get("ANTHROPIC_FOUNDRY_RESOURCE")
    clouds = {
        "BEDROCK": f"https://bedrock-runtime.{region}.amazonaws.com",
        "VERTEX": f"{providers.vertex_url(settings.get('CLOUD_ML_REGION') or 'us-east5')}/v1",
        "FOUNDRY": resource and f"https://{resource}.services.ai.azure.com/anthropic",
    }
    defaults = {
        f"ANTHROPIC_{cloud}_BASE_URL": url
        for cloud, url in clouds.items()
        if plan.is_on(f"CLAUDE_CODE_USE_{cloud}")
    }
    defaults["ANTHROPIC_BASE_URL"] = providers.ANTHROPIC.url
    return {
        variable: url for variable, default in defaults.items() if (url := settings.get(variable) or default)
    }


def _override(plan: Plan, given: Settings, variables: dict[str, str]) -> None:
    """Only --settings overrides the settings files."""
    path = plan.scratch / "settings.json"
    plan.files[path] = json.dumps(merged(given, {"env": variables}))
    plan.command.remove("--settings")
    if not plan.command.add("--settings", str(path)):
        plan.cannot_route(f"Claude Code's settings set {', '.join(variables)}, and a script starts it")


def _given_settings(plan: Plan) -> Settings:
    given = plan.command.value("--settings") if plan.command.start is not None else None
    if not given or not given.lstrip().startswith("{"):
        return read_json(plan.path(given)) if given else {}
    try:
        return section(parse_json(given))
    except ValueError as error:
        raise FormatError(f"the value of --settings is not JSON: {error}") from error
