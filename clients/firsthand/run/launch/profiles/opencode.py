"""opencode's providers, and its database."""

import glob
import json
import re
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, parse_json, read_json, section, text_at
from firsthand.run.witness.follower import RecordPlace
from firsthand_proto.errors import FormatError

_INLINE = "OPENCODE_CONFIG_CONTENT"
_VARIABLE = re.compile(r"\{env:([^}]+)\}")
_CLOUDS = ("amazon-bedrock", "google-vertex")  # their hosts are witnessed in every run
_OWN_PROVIDER = {"opencode": {"api": "https://opencode.ai/zen/v1", "env": ["OPENCODE_API_KEY"]}}


def prepare(plan: Plan) -> None:
    """Finds the base URL of each provider that is switched on."""
    data = plan.folder("XDG_DATA_HOME", plan.home / ".local/share") / "opencode"
    database = data / plan.environ.get("OPENCODE_DB", "opencode.db")
    plan.record = RecordPlace(
        database.parent, (glob.escape(database.name),), named_on_wire=True, is_database=True
    )
    unknown.prepare(plan)

    try:
        inline = section(parse_json(plan.environ.get(_INLINE, "")))
    except ValueError as error:
        raise FormatError(f"{_INLINE} is not JSON: {error}") from error
    config = merged(*map(read_json, _config_files(plan)), inline)
    chosen = (plan.command.value("-m", "--model") or text_at(config, "model") or "").partition("/")[0]
    configured, logins, catalogue = (
        section(config, "provider"),
        read_json(data / "auth.json"),
        _catalogue(plan),
    )
    # Naming a provider switches it on, so only those that are on already are named.
    with_key = [name for name in catalogue if any(map(plan.environ.get, _keys(catalogue[name])))]
    routed = {}
    for name in dict.fromkeys([*configured, *logins, *with_key, *_OWN_PROVIDER]):
        provider, listed = section(configured, name), section(catalogue, name)
        url = text_at(provider, "options", "baseURL") or text_at(provider, "api") or text_at(listed, "api")
        url = _VARIABLE.sub(lambda match: plan.environ.get(match[1], ""), url or "")
        url = url or providers.versioned_url(name, plan.environ) or ""
        if url.startswith("http") and "{" not in url:
            keys = [
                *_keys(provider),
                *_keys(listed),
                *_VARIABLE.findall(text_at(provider, "options", "apiKey") or ""),
            ]
            if base := plan.routing.via(url, keys, main=name == chosen, source=f"the base URL of {name}"):
                routed[name] = {"options": {"baseURL": base}}
        elif name == chosen and not name.startswith(_CLOUDS):
            plan.cannot_route(f"the base URL of opencode's provider {name} is not known")
    if routed:
        plan.variables[_INLINE] = json.dumps(merged(inline, {"provider": routed}))


def _config_files(plan: Plan) -> list[Path]:
    user = plan.folder("XDG_CONFIG_HOME", plan.home / ".config") / "opencode"
    project = plan.up_to_git_root()[::-1]
    later = [*project, *(folder / ".opencode" for folder in (*project, plan.home))]
    later += [plan.path(folder) for folder in [plan.environ.get("OPENCODE_CONFIG_DIR")] if folder]
    names = ("opencode.json", "opencode.jsonc")
    named = [plan.path(path) for path in [plan.environ.get("OPENCODE_CONFIG")] if path]
    first = [user / name for name in ("config.json", *names)]
    return [*first, *named, *(folder / name for folder in later for name in names)]


def _catalogue(plan: Plan) -> Settings:
    """opencode's own list of providers, if it has fetched one, over the few that are known here."""
    cache = plan.folder("XDG_CACHE_HOME", plan.home / ".cache") / "opencode" / "models.json"
    names = ("openai", "anthropic", "gemini", "cerebras", "deepseek", "groq", "mistral", "openrouter", "xai")
    known = {name.replace("gemini", "google"): {"env": list(providers.BY_NAME[name].keys)} for name in names}
    try:
        return known | _OWN_PROVIDER | read_json(plan.folder("OPENCODE_MODELS_PATH", cache))
    except FormatError:
        return known | _OWN_PROVIDER


def _keys(provider: object) -> list[str]:
    names = section(provider).get("env")
    return [name for name in names if str(name).endswith("_KEY")] if isinstance(names, list) else []
