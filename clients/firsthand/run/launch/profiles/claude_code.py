import json
import sys

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, parse_json, read_json, section
from firsthand_proto.errors import FormatError

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def prepare(plan: Plan) -> None:
    folder = plan.folder("CLAUDE_CONFIG_DIR", plan.home / ".claude")
    unknown.prepare(plan)
    if (folder / ".credentials.json").exists() or sys.platform == "darwin":
        plan.login_hosts += ["platform.claude.com", "console.anthropic.com"]

    given = _given_settings(plan)
    project = [plan.cwd / ".claude" / name for name in ("settings.json", "settings.local.json")]
    in_files = section(merged(*map(read_json, (folder / "settings.json", *project)), given), "env")
    settings = {**plan.environ, **in_files}
    url = str(settings.get(_BASE_URL) or providers.ANTHROPIC.url)
    routed = plan.routing.unversioned(url, providers.ANTHROPIC.keys, main=True, source=_BASE_URL)
    plan.variables[_BASE_URL] = routed
    for cloud in _CLOUDS:
        if str(settings.get(cloud, "")).lower() in ("1", "true"):
            plan.cannot_route(f"{cloud} sends Claude Code to a cloud's own API")
    if _BASE_URL in in_files:
        # Settings files override the environment, and only --settings overrides them.
        path = plan.scratch / "settings.json"
        plan.files[path] = json.dumps(merged(given, {"env": {_BASE_URL: routed}}))
        plan.command.remove("--settings")
        if not plan.command.add("--settings", str(path)):
            plan.cannot_route(f"Claude Code's settings set {_BASE_URL}, and a script starts it")


def _given_settings(plan: Plan) -> Settings:
    given = plan.command.value("--settings") if plan.command.start is not None else None
    if not given or not given.lstrip().startswith("{"):
        return read_json(plan.path(given)) if given else {}
    try:
        return section(parse_json(given))
    except ValueError as error:
        raise FormatError(f"the value of --settings is not JSON: {error}") from error
