"""cline's folders, and its file of providers."""

import json
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import Settings, merged, read_json, section, text_at
from firsthand.run.witness.follower import RecordPlace
from firsthand_ledger.files import write_private

_SETTINGS = "CLINE_PROVIDER_SETTINGS_PATH"
_CLOUDS = ("bedrock", "vertex")  # their hosts are witnessed in every run
_OWN_PROVIDER = "https://api.cline.bot/api/v1"


def prepare(plan: Plan) -> None:
    """Finds its sessions and base URLs, and keeps its work in this run."""
    given = plan.command.value("--config")
    top = plan.path(given) if given else plan.folder("CLINE_DIR", plan.home / ".cline")
    data = plan.folder("CLINE_DATA_DIR", top / "data")
    if given := plan.command.value("--data-dir"):
        # The option would also reset the path of the providers' settings. The variable does not.
        data = plan.path(given)
        plan.command.remove("--data-dir")
        plan.variables["CLINE_DATA_DIR"] = str(data)
    sessions = plan.folder("CLINE_SESSION_DATA_DIR", data / "sessions")
    plan.state += [top, data]
    plan.record = RecordPlace(
        sessions.parent, (f"{sessions.name}/*/*.messages.json",), session_pattern=r"^[^/]+/([^/]+)"
    )
    unknown.prepare(plan)
    # Otherwise a background hub, which is not this run's, may do the work.
    plan.variables["CLINE_SESSION_BACKEND_MODE"] = "local"
    _route(plan, plan.folder(_SETTINGS, data / "settings" / "providers.json"))


def _route(plan: Plan, original: Path) -> None:
    """cline reads base URLs only from a file, so it gets a copy of that file if one must change."""
    settings, copy = read_json(original), plan.scratch / "providers.json"
    chosen = plan.command.value("-P", "--provider") or text_at(settings, "lastUsedProvider") or "cline"
    saved, routed = section(settings, "providers"), {}
    for name in dict.fromkeys([*saved, chosen]):
        url = text_at(saved, name, "settings", "baseUrl") or providers.versioned_url(name, plan.environ)
        url = url or (_OWN_PROVIDER if name == "cline" else None)
        keys = providers.KEYS if name == chosen else ()
        if base := url and plan.routing.via(url, keys, main=name == chosen):
            entry = (
                {} if name in saved else {"updatedAt": "2000-01-01T00:00:00.000Z", "tokenSource": "manual"}
            )
            routed[name] = entry | {"settings": {"provider": name, "baseUrl": base}}
        elif name == chosen and not url and name not in _CLOUDS:
            plan.cannot_route(f"the base URL of cline's provider {name} is not known")
    if not routed:
        return
    plan.files[copy] = json.dumps(merged({"version": 1}, settings, {"providers": routed}))
    plan.variables[_SETTINGS] = str(copy)
    plan.cleanup.callback(_keep_changes, plan, original, copy)


def _keep_changes(plan: Plan, original: Path, copy: Path) -> None:
    """A login renewed during the run replaces the old one at the provider, so losing it would log the user out."""
    if copy.is_symlink() or not copy.is_file():
        return
    given, now = json.loads(plan.files[copy]), read_json(copy)
    if now != given:
        kept = _with_changes(read_json(original), given, now)
        write_private(original, json.dumps(kept, indent=2).encode())


def _with_changes(saved: Settings, given: Settings, now: Settings) -> Settings:
    """`saved`, with whatever differs between `given` and `now`."""
    changed = {key: value for key, value in saved.items() if key in now or key not in given}
    for key, value in now.items():
        if value == given.get(key):
            continue
        if isinstance(value, dict) and isinstance(given.get(key), dict):
            value = _with_changes(section(saved, key) or _without_base_url(given[key]), given[key], value)
        changed[key] = value
    return changed


def _without_base_url(given: Settings) -> Settings:
    """An entry that only the copy had, less the proxy's address."""
    return {
        key: _without_base_url(value) if isinstance(value, dict) else value
        for key, value in given.items()
        if key != "baseUrl"
    }
