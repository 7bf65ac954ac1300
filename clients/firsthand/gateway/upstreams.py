"""The providers that a gateway serves, and their keys. They are fixed when it starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from multidict import CIMultiDict

from firsthand.gateway.endpoints import Api
from firsthand.gateway.run_secrets import scrubbed_text
from firsthand.run.launch import providers
from firsthand.run.witness.proxy.credentials import (
    Outgoing,
    ProviderKey,
    is_harmless_parameter,
    prepare,
)
from firsthand.run.witness.proxy.routes import http_url, origin, under
from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

_KNOWN = {
    **providers.BY_NAME,
    "gemini": providers.GOOGLE,
    "anthropic": replace(
        providers.ANTHROPIC, url=f"{providers.ANTHROPIC.url}/v1"
    ),  # not every client adds it
}
_NAMED = re.compile(r"(?P<name>[A-Za-z][\w-]{0,39})(?:=(?P<url>.*))?", re.ASCII | re.DOTALL)
_KEY = re.compile(r"[!-~]{1,8192}")
# Not Accept-Encoding, since a compressed stream cannot be searched for the key as it passes.
_FORWARDED = re.compile(
    r"""accept | user-agent | anthropic-(version|beta) | openai-beta | x-goog-api-client | x-title
    | x-stainless-[\w-]+ | x-(client-)?request-id""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = "firsthand-gateway-key"  # what the agent reads where an error quotes the key
_OWN_APIS = {Api.MESSAGES: "anthropic", Api.GEMINI: "gemini"}
_KEY_HEADERS = {Api.MESSAGES: "x-api-key", Api.GEMINI: "x-goog-api-key"}


@dataclass(frozen=True)
class Upstream:
    """One provider. `variable` names where its key came from; a model server of your own may need none."""

    name: str
    url: str = field(repr=False)
    variable: str = ""
    key: str = field(default="", repr=False)

    def outgoing(self, api: Api | None, path: str, query: str, headers: Mapping[str, str]) -> Outgoing:
        """A request as it leaves. It gets the key only if it speaks an `api`.

        An agent's header or parameter could choose another account, method, host or session, so only known ones pass.
        """
        kept = CIMultiDict(
            (name, scrubbed_text(value)) for name, value in headers.items() if _FORWARDED.fullmatch(name)
        )
        pairs = [pair for pair in re.split("[&;]", query) if is_harmless_parameter(pair.partition("=")[0])]
        url = under(self.url, scrubbed_text(path) or "/", scrubbed_text("&".join(pairs)))
        if api is None or not self.key:
            return replace(prepare(url, kept, ()), credential=None)
        kept.update(self._key_headers(api))
        injected = (ProviderKey(_PLACEHOLDER, self.key, self.url),)
        return replace(prepare(url, kept, ()), injected=injected, credential="injected")

    def _key_headers(self, api: Api) -> dict[str, str]:
        own = {_KEY_HEADERS[api]: self.key} if api in _KEY_HEADERS else {}
        if _OWN_APIS.get(api) == self.name:
            return own
        if self.name.startswith("azure"):
            return {**own, "api-key": self.key}
        return {**own, "Authorization": f"Bearer {self.key}"}


def read_upstreams(given: Sequence[str], environ: Mapping[str, str]) -> dict[str, Upstream]:
    """By name, from `NAME`, `NAME=URL` or `URL`."""
    upstreams: dict[str, Upstream] = {}
    for text in given:
        upstream = _read_upstream(text.strip(), environ)
        if upstream.name in upstreams:
            raise FormatError(f"two upstreams are called {upstream.name}; name one with --upstream NAME=URL")
        upstreams[upstream.name] = upstream
    return upstreams


def default_upstream(upstreams: Mapping[str, Upstream], api: Api | None) -> Upstream:
    """The API's own provider, else the first that is no other API's own, else the first."""
    general = [name for name in upstreams if name not in _OWN_APIS.values()]
    names = [_OWN_APIS.get(api, "") if api else "", *general, *upstreams]
    return next(upstreams[name] for name in names if name in upstreams)


def _read_upstream(text: str, environ: Mapping[str, str]) -> Upstream:
    named = _NAMED.fullmatch(text)
    name = named["name"].lower() if named else _name_for(text, environ)
    usual = _KNOWN[name].url if name in _KNOWN else None
    url = (named["url"] or usual) if named else text
    if not url:
        raise FormatError(f"the upstream {name} has no known address; write --upstream {name}=URL")
    parsed = http_url(url)
    variable, key = _key_of(name, environ)
    if usual is None or origin(parsed) != origin(http_url(usual)):
        return Upstream(name, url, variable, key)
    if not key:
        wanted = _variables(name)[0]
        raise FormatError(
            f"the upstream {name} needs its key in {wanted}, or in a file that {wanted}_FILE names"
        )
    return Upstream(name, usual if parsed.raw_path_qs == "/" else url, variable, key)


def _name_for(url: str, environ: Mapping[str, str]) -> str:
    """The provider at that host, else the first of the three main ones whose key is set."""
    place = origin(http_url(url))
    at_that_host = (
        name for name, known in _KNOWN.items() if known.url and origin(http_url(known.url)) == place
    )
    with_a_key = (name for name in ("openai", *_OWN_APIS.values()) if _key_of(name, environ)[1])
    return next(at_that_host, None) or next(with_a_key, "openai")


def _variables(name: str) -> list[str]:
    usual = [key for key in _KNOWN[name].keys if key.endswith("_API_KEY")] if name in _KNOWN else []
    return usual or [f"{name.upper().replace('-', '_')}_API_KEY"]


def _key_of(name: str, environ: Mapping[str, str]) -> tuple[str, str]:
    """The variable that gave the key, and the key."""
    for variable in _variables(name):
        if file := environ.get(f"{variable}_FILE"):
            return _checked(f"{variable}_FILE", decode_text(Path(file).read_bytes(), "replace"))
        if environ.get(variable, "").strip():
            return _checked(variable, environ[variable])
    return "", ""


def _checked(variable: str, key: str) -> tuple[str, str]:
    if not _KEY.fullmatch(key.strip()):
        raise FormatError(f"{variable} must give one key, which is one line of ASCII without spaces")
    return variable, key.strip()
