from pathlib import Path

from firsthand.run.launch import providers
from firsthand.run.launch.plan import Plan
from firsthand.run.launch.profiles import unknown
from firsthand.run.settings import merged, read_dotenv, read_json, text_at

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"


def prepare(plan: Plan) -> None:
    home = plan.folder("GEMINI_CLI_HOME", plan.home)
    folder = home / ".gemini"
    unknown.prepare(plan)

    settings = {**_nearest_dotenv(plan, home), **plan.environ}
    files = merged(*(read_json(place / "settings.json") for place in (folder, plan.cwd / ".gemini")))
    chosen = text_at(files, "security", "auth", "selectedType") or text_at(files, "selectedAuthType")
    login = chosen or _login_from(settings)
    if login in ("oauth-personal", "compute-default-credentials"):
        variable, default = "CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com"
    elif login == "vertex-ai":
        variable, default = "GOOGLE_VERTEX_BASE_URL", _vertex_url(settings.get("GOOGLE_CLOUD_LOCATION"))
    else:
        variable, default = _BASE_URL, str(providers.GOOGLE.url)
    url = settings.get(variable) or default
    plan.variables[variable] = plan.routing.unversioned(
        url, providers.GOOGLE.keys, main=True, source=variable
    )
    if variable != _BASE_URL:
        plan.login_hosts += ["oauth2.googleapis.com", "www.googleapis.com"]
    elif login and not chosen and not settings.get(_BASE_URL):
        # With no way of logging in chosen, a base URL makes Gemini CLI pick one that it then refuses.
        plan.variables["GEMINI_CLI_AUTH_OVERRIDE"] = login


def _nearest_dotenv(plan: Plan, home: Path) -> dict[str, str]:
    paths = (
        folder / name for folder in (plan.cwd, *plan.cwd.parents, home) for name in (".gemini/.env", ".env")
    )
    return next((read_dotenv(path) for path in paths if path.is_file()), {})


def _login_from(settings: dict[str, str]) -> str | None:
    if settings.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if settings.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return "gemini-api-key" if settings.get("GEMINI_API_KEY") else None


def _vertex_url(location: str | None) -> str:
    region = "" if location in (None, "", "global") else f"{location}-"
    return f"https://{region}aiplatform.googleapis.com"
