"""Gemini CLI's ways of logging in, each of which has a base URL of its own."""

import socket
from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.network import network_settings
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import merged, read_dotenv, read_json, text_at

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_LOGIN_PORT = "OAUTH_CALLBACK_PORT"


def prepare(plan: Plan) -> None:
    """Finds the base URL of the login that it will use."""
    home = plan.folder("GEMINI_CLI_HOME", plan.home)
    folder = home / ".gemini"
    unknown.prepare(plan)

    dotenv = _nearest_dotenv(plan, home)
    settings = {**(read_dotenv(dotenv) if dotenv else {}), **plan.environ}
    if dotenv and dotenv.parent in (home, folder):
        plan.configured = network_settings(settings)
    files = merged(*(read_json(place / "settings.json") for place in (folder, plan.cwd / ".gemini")))
    chosen = text_at(files, "security", "auth", "selectedType") or text_at(files, "selectedAuthType")
    login = chosen or _login_from(settings)
    if login in ("oauth-personal", "compute-default-credentials"):
        variable, default = "CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com"
    elif login == "vertex-ai":
        variable, default = (
            "GOOGLE_VERTEX_BASE_URL",
            providers.vertex_url(settings.get("GOOGLE_CLOUD_LOCATION")),
        )
    else:
        variable, default = _BASE_URL, str(providers.GOOGLE.url)
    url = settings.get(variable) or default
    routed = plan.routing.unversioned(url, providers.GOOGLE.keys, main=True, source=variable)
    plan.set_base_url(variable, routed)
    if _BASE_URL in plan.variables and login and not chosen and not settings.get(_BASE_URL):
        # With no way of logging in chosen, a base URL makes Gemini CLI pick one that it then refuses.
        plan.variables["GEMINI_CLI_AUTH_OVERRIDE"] = login
    if login in (None, "oauth-personal") and not (folder / "oauth_creds.json").exists():
        _fix_login_port(plan)


def _fix_login_port(plan: Plan) -> None:
    """It would pick one by itself, where the user's browser could not reach it."""
    port = plan.environ.get(_LOGIN_PORT, "")
    if not port.isdecimal():
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = plan.variables[_LOGIN_PORT] = str(free.getsockname()[1])
    plan.login_ports.append(int(port))


def _nearest_dotenv(plan: Plan, home: Path) -> Path | None:
    paths = (
        folder / name for folder in (plan.cwd, *plan.cwd.parents, home) for name in (".gemini/.env", ".env")
    )
    return next((path for path in paths if path.is_file()), None)


def _login_from(settings: dict[str, str]) -> str | None:
    if settings.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if settings.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return "gemini-api-key" if settings.get("GEMINI_API_KEY") else None
