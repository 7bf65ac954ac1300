"""OpenHands' saved settings, its conversations and its tmux server."""

import contextlib
import tempfile

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.settings import read_dotenv, read_json, text_at
from firsthand.run.witness.follower import RecordPlace

_OVERRIDE = "--override-with-envs"
_OWN_PROVIDER = "https://llm-proxy.app.all-hands.dev"


def prepare(plan: Plan) -> None:
    """Finds its conversations and its model's base URL."""
    folder = plan.folder("OPENHANDS_PERSISTENCE_DIR", plan.home / ".openhands")
    conversations = plan.folder("OPENHANDS_CONVERSATIONS_DIR", folder / "conversations")
    plan.state += [folder, conversations]
    plan.record = RecordPlace(
        conversations.parent,
        (f"{conversations.name}/**/events/event-*.json",),
        session_pattern=r"^[^/]+/([^/]+)",
    )
    _give_own_tmux_server(plan)

    settings = {**read_dotenv(plan.cwd / ".env"), **plan.environ}
    plan.route_all(settings)
    saved = read_json(folder / "agent_settings.json")
    overrides = settings if plan.command.has(_OVERRIDE) else {}
    model = overrides.get("LLM_MODEL") or text_at(saved, "llm", "model") or ""
    url = overrides.get("LLM_BASE_URL") or text_at(saved, "llm", "base_url") or _default_url(model, settings)
    routed = url and plan.routing.via(url, ["LLM_API_KEY"], main=True, source="LLM_BASE_URL")
    if not routed:
        return
    plan.variables["LLM_BASE_URL"] = routed
    if not plan.command.has(_OVERRIDE):
        # Only the base URL is to be overridden. Empty, so that a .env file cannot fill them in.
        plan.variables |= {"LLM_MODEL": "", "LLM_API_KEY": ""}
        if not plan.command.add(_OVERRIDE):
            plan.cannot_route(f"a script starts OpenHands, perhaps without {_OVERRIDE}")


def _give_own_tmux_server(plan: Plan) -> None:
    """All of a user's sessions would share one, and their commands would show in its starter's trace."""
    with contextlib.suppress(OSError):
        # In /tmp whatever TMPDIR says, as tmux has it: a socket's path must be short.
        folder = tempfile.TemporaryDirectory(prefix="firsthand-tmux-", dir="/tmp")
        plan.variables["TMUX_TMPDIR"] = plan.cleanup.enter_context(folder)


def _default_url(model: str, settings: dict[str, str]) -> str | None:
    name = (
        model.partition("/")[0] if "/" in model else "anthropic" if model.startswith("claude") else "openai"
    )
    if name == "openhands":
        return _OWN_PROVIDER
    provider = providers.BY_NAME.get(name)
    return (provider.configured_url(settings) or provider.url) if provider and model else None
