"""Model providers: the variables that point their clients elsewhere, and those that hold their keys."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    """One model provider, as its clients are configured."""

    url: str | None  # what its base-URL variables stand for when they are not set
    variables: tuple[str, ...]
    keys: tuple[str, ...] = ()
    header: str | None = None  # a request header that only its clients send
    signs: bool = False  # its clients sign a request's host and path

    def configured_url(self, environ: Mapping[str, str]) -> str | None:
        """The base URL that the user set, if any."""
        return next((url for name in self.variables if (url := environ.get(name, "").strip())), None)

    def has_key(self, environ: Mapping[str, str]) -> bool:
        """Whether the user set one of its keys."""
        return any(environ.get(name) for name in self.keys)


def _compatible(name: str, url: str | None) -> Provider:
    return Provider(url, (f"{name}_API_BASE",), (f"{name}_API_KEY",))


OPENAI = Provider("https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",))
ANTHROPIC = Provider(
    "https://api.anthropic.com",
    ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    "anthropic-version",
)
GOOGLE = Provider(
    "https://generativelanguage.googleapis.com",
    ("GOOGLE_GEMINI_BASE_URL",),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "x-goog-api-key",
)
MAIN = (OPENAI, ANTHROPIC, GOOGLE)

# By the name in front of a model's name in LiteLLM, which most Python harnesses use.
BY_NAME = {
    "openai": OPENAI,
    "anthropic": ANTHROPIC,
    "gemini": Provider(f"{GOOGLE.url}/v1beta", ("GEMINI_API_BASE",), GOOGLE.keys),
    "azure": Provider(None, ("AZURE_API_BASE",), ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY")),
    "azure_openai": Provider(None, ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY",)),
    "cerebras": _compatible("CEREBRAS", "https://api.cerebras.ai/v1"),
    "deepseek": _compatible("DEEPSEEK", "https://api.deepseek.com/beta"),
    "fireworks_ai": Provider(
        "https://api.fireworks.ai/inference/v1",
        ("FIREWORKS_API_BASE",),
        ("FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"),
    ),
    "groq": _compatible("GROQ", "https://api.groq.com/openai/v1"),
    "hosted_vllm": _compatible("HOSTED_VLLM", None),
    "litellm_proxy": _compatible("LITELLM_PROXY", None),
    "lm_studio": _compatible("LM_STUDIO", None),
    "mistral": _compatible("MISTRAL", "https://api.mistral.ai/v1"),
    "moonshot": _compatible("MOONSHOT", "https://api.moonshot.ai/v1"),
    "ollama": _compatible("OLLAMA", None),
    "openrouter": _compatible("OPENROUTER", "https://openrouter.ai/api/v1"),
    "together_ai": Provider(
        "https://api.together.xyz/v1",
        ("TOGETHER_AI_API_BASE",),
        ("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY"),
    ),
    "xai": _compatible("XAI", "https://api.x.ai/v1"),
}
_BEDROCK = [
    Provider(None, (variable,), signs=True)
    for variable in (
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AWS_BEDROCK_RUNTIME_ENDPOINT",
        "ANTHROPIC_BEDROCK_BASE_URL",
    )
]
ALL = (*BY_NAME.values(), GOOGLE, *_BEDROCK)
# Model hosts that no variable leads to. `{aws}` and `{gcp}` stand for each of a cloud's regions.
CLOUD_HOSTS = (
    "bedrock-runtime.{aws}.amazonaws.com",
    "bedrock-runtime-fips.{aws}.amazonaws.com",
    "bedrock-mantle.{aws}.api.aws",
    "aiplatform.googleapis.com",
    "aiplatform.us.rep.googleapis.com",
    "aiplatform.eu.rep.googleapis.com",
    "{gcp}-aiplatform.googleapis.com",
)
KEYS = tuple(dict.fromkeys(key for provider in ALL for key in provider.keys))


def versioned_url(name: str, environ: Mapping[str, str]) -> str | None:
    """The base URL as the Vercel AI SDK's clients want it, which add no `/v1` of their own."""
    provider = BY_NAME.get({"google": "gemini", "openai-native": "openai"}.get(name, name))
    if provider is None or not (url := provider.configured_url(environ) or provider.url):
        return None
    return f"{url.rstrip('/').removesuffix('/v1')}/v1" if provider is ANTHROPIC else url


def vertex_url(location: str | None) -> str:
    """Vertex AI's host for a region."""
    region = "" if location in (None, "", "global") else f"{location}-"
    return f"https://{region}aiplatform.googleapis.com"
