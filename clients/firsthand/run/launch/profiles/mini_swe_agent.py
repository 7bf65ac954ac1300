"""mini-swe-agent's configuration, and its trajectory file."""

import secrets
import sys
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.network import network_settings
from firsthand.run.launch.plan import Plan
from firsthand.run.settings import read_dotenv, read_yaml, text_at
from firsthand.run.witness.follower import Earlier, RecordPlace

_CONFIG = ("-c", "--config")
_BASE_URL_KEYS = ("api_base", "base_url")


def prepare(plan: Plan) -> None:
    """Finds its base URLs and its trajectory, which two runs must not share."""
    folder = plan.folder("MSWEA_GLOBAL_CONFIG_DIR", _user_config(plan) / "mini-swe-agent")
    settings = {**read_dotenv(folder / ".env"), **plan.environ}
    plan.state.append(folder)
    plan.configured = network_settings(settings)
    plan.route_all(settings)
    _route_configured(plan, settings.get("MSWEA_MINI_CONFIG_PATH"))

    chosen = plan.command.value("-o", "--output")
    output = plan.path(chosen) if chosen else folder / "last_mini_run.traj.json"
    if not plan.claim(output):
        stem, dot, suffixes = output.name.partition(".")
        other = output.parent / f"{stem}.{secrets.token_hex(4)}{dot}{suffixes}"
        if plan.command.append("--output", str(other)):
            plan.remarks.append(f"another run is writing {output.name}, so this one's record is {other}")
            output = other
    plan.record = RecordPlace.of_file(output, Earlier.OVERWRITTEN)


def _user_config(plan: Plan) -> Path:
    usual = "Library/Application Support" if sys.platform == "darwin" else ".config"
    return plan.folder("XDG_CONFIG_HOME", plan.home / usual)


def _route_configured(plan: Plan, default_config: str | None) -> None:
    given = plan.command.values(*_CONFIG)
    specs = given or ([default_config] if default_config else [])
    urls = {key: url for spec in specs for key in _BASE_URL_KEYS if (url := _url_in(plan, spec, key))}
    routed = [
        f"model.model_kwargs.{key}={base}"
        for key, url in urls.items()
        if (base := plan.routing.via(url, providers.KEYS, main=True, source=key))
    ]
    # One -c switches the default configuration off, so that has to be named again.
    words = [word for spec in ([] if given else specs) + routed for word in ("-c", spec)]
    if routed and not plan.command.append(*words):
        plan.cannot_route("mini-swe-agent's configuration has a base URL, and a script starts it")


def _url_in(plan: Plan, spec: str, key: str) -> str | None:
    name, is_setting, value = spec.partition("=")
    if is_setting:
        return value.strip('"') if name == f"model.model_kwargs.{key}" else None
    return text_at(read_yaml(plan.path(spec).with_suffix(".yaml")), "model", "model_kwargs", key)
