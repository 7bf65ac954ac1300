"""Keeps credentials out of the ledger, and a provider's key away from the harness.

A gateway can name its secret header anything, so values are stored only under names known to be harmless.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from multidict import CIMultiDict
from yarl import URL

from firsthand.run.witness.proxy.routes import http_url, origin
from firsthand_reconciler.secrets import may_be_secret_name
from firsthand_reconciler.secrets.spellings import spellings

WITHHELD = "[withheld]"

_HARMLESS_HEADER = re.compile(
    r"""accept(-.*)? | content-(type|length|encoding) | host | user-agent | date | server | cache-control | vary
    | (x-)?(retry-after.*|should-retry) | .*ratelimit.*
    | (anthropic|openai)-(version|beta|model|processing-ms)
    | .*(request|session|thread|conversation|agent|task|window)[-_]id | x-session-affinity | x-stainless-.*
    | x-codex-(turn-metadata|beta-features) | x-openai-subagent | x-goog-api-client | x-initiator
    | originator | x-app | x-title | x-amzn-errortype""",
    re.I | re.VERBOSE,
)
_HARMLESS_PARAMETER = re.compile(
    r"\$?alt|beta|api[-_]version|client_version|model|limit|stream|starting_after", re.I
)
# A stand-in key such as "test" is also an ordinary word. It is removed only from an error's body.
_SHORTEST_IN_ERRORS = 4
_SHORTEST_IN_HEADERS = 8
_SHORTEST_IN_REPLIES = 16


@dataclass(frozen=True)
class ProviderKey:
    """The harness holds `placeholder`. The proxy puts `secret` in its place, towards `upstream` alone."""

    placeholder: str
    secret: str = field(repr=False)
    upstream: str = field(repr=False)


class Secrets:
    """The credentials of one request, to be removed wherever they come back."""

    def __init__(self, url: URL, headers: Mapping[str, str]) -> None:
        self.values = list(_credentials(url, headers))
        self._values = _longest_first(self.values)
        self._suspects = _longest_first(_strange_values(url, headers))

    def out_of_error(self, body: bytes) -> bytes:
        """Nothing is compared with an error, so here it costs nothing to remove too much."""
        values = sorted([*self._values, *self._suspects], key=len, reverse=True)
        return _removed(body, (v for v in values if len(v) >= _SHORTEST_IN_ERRORS))

    def out_of_reply(self, body: bytes, request: bytes) -> bytes:
        """A key that the harness put in the conversation is evidence, and the model may repeat it."""
        long = (v for v in self._values if len(v) >= _SHORTEST_IN_REPLIES)
        return _removed(body, (v for v in long if v in body and v not in request))

    def out_of_text(self, text: str, *, of_error: bool = False) -> str:
        """For a header's value, a path or a message."""
        values = [*self._values, *self._suspects] if of_error else self._values
        long = (v for v in values if len(v) >= _SHORTEST_IN_HEADERS)
        return _removed(text.encode("utf-8", "surrogateescape"), long).decode("utf-8", "replace")

    def storable_headers(self, headers: Mapping[str, str], *, of_error: bool = False) -> dict[str, str]:
        """In lower case, with the value withheld unless its name is known to be harmless."""
        stored: dict[str, str] = {}
        for name, value in headers.items():
            name = self.out_of_text(name).lower()
            shown = (
                self.out_of_text(value, of_error=of_error) if _harmless(_HARMLESS_HEADER, name) else WITHHELD
            )
            stored[name] = f"{stored[name]}, {shown}" if name in stored else shown
        return stored

    def storable_path(self, url: URL) -> str:
        """The path, and what is harmless of its query."""
        return self.out_of_text(url.raw_path + _public_query(url))


@dataclass(frozen=True)
class Outgoing:
    """A request as it leaves, with keys in place of their placeholders."""

    url: URL
    headers: CIMultiDict[str]
    secrets: Secrets
    injected: tuple[ProviderKey, ...] = ()
    credential: str | None = None

    def with_placeholders(self, data: bytes) -> bytes:
        """Providers quote a key that they refuse, and the harness must not learn it that way."""
        for key in self.injected:
            if len(key.secret) >= _SHORTEST_IN_HEADERS:
                for spelling in key_spellings(key.secret):
                    data = data.replace(spelling.encode(), key.placeholder.encode())
        return data


@lru_cache(maxsize=64)
def key_spellings(value: str) -> frozenset[str]:
    """Cached, because every request has the same few credentials, and each is looked for many times."""
    return frozenset(spellings(value))


def prepare(url: URL, headers: CIMultiDict[str], keys: Sequence[ProviderKey]) -> Outgoing:
    """Puts in the keys that may be sent to `url`."""
    query = url.raw_query_string
    offered = [value for name, value in [*headers.items(), *_parameters(url)] if may_be_secret_name(name)]
    own = any(value and not any(key.placeholder in value for key in keys) for value in offered)
    injected = []
    for key in keys:
        used = key.placeholder in query or any(key.placeholder in value for value in headers.values())
        if used and origin(http_url(key.upstream)) == origin(url):
            headers = CIMultiDict(
                (n, v.replace(key.placeholder, key.secret.strip())) for n, v in headers.items()
            )
            query = query.replace(key.placeholder, quote(key.secret.strip(), safe=""))
            injected.append(key)
    if url.raw_user is not None and "Authorization" not in headers:
        headers["Authorization"] = basic_authorization(url)
    url = URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=url.raw_path, query_string=query, encoded=True
    )
    credential = "passed_through" if own else "injected" if injected else None
    return Outgoing(url.with_user(None), headers, Secrets(url, headers), tuple(injected), credential)


def basic_authorization(url: URL) -> str:
    """The header's value for a URL's user and password."""
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def public_url(url: str) -> str:
    """The URL without its user, its password or any query value that could be a secret."""
    parsed = http_url(url)
    return str(parsed.origin()) + parsed.raw_path.rstrip("/") + _public_query(parsed)


def is_harmless_parameter(name: str) -> bool:
    """Whether a query parameter of this name is known to hold no credential."""
    return _harmless(_HARMLESS_PARAMETER, name)


def _public_query(url: URL) -> str:
    pairs = [
        f"{name}={value if is_harmless_parameter(name) else WITHHELD}" if name else WITHHELD
        for name, value in _parameters(url)
    ]
    return "?" + "&".join(pairs) if pairs else ""


def _parameters(url: URL) -> Iterator[tuple[str, str]]:
    for pair in filter(None, url.raw_query_string.split("&")):
        name, equals, value = pair.partition("=")
        yield (name, value) if equals else ("", name)


def _harmless(known: re.Pattern[str], name: str) -> bool:
    return bool(known.fullmatch(name)) and not may_be_secret_name(name)


def _credentials(url: URL, headers: Mapping[str, str]) -> Iterator[str]:
    yield url.password or url.user or ""
    for name, value in [*headers.items(), *_parameters(url)]:
        if name.lower() == "cookie":
            yield from (cookie.partition("=")[2].strip(' "') for cookie in value.split(";"))
        elif may_be_secret_name(name):
            yield from _tokens(value)


def _strange_values(url: URL, headers: Mapping[str, str]) -> Iterator[str]:
    """Long, and under an unknown name: perhaps a gateway's key, perhaps only an id."""
    for known, pairs in ((_HARMLESS_HEADER, headers.items()), (_HARMLESS_PARAMETER, _parameters(url))):
        for name, value in pairs:
            if len(value) >= _SHORTEST_IN_REPLIES and not known.fullmatch(name):
                yield from _tokens(value)


def _longest_first(values: Iterable[str]) -> list[bytes]:
    spelled = {spelling for value in values for spelling in key_spellings(value)}
    return sorted((each.encode("utf-8", "surrogateescape") for each in spelled), key=len, reverse=True)


def _tokens(value: str) -> Iterator[str]:
    scheme, _, token = value.strip().partition(" ")
    yield token.strip() or scheme
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield from base64.b64decode(token).decode().split(":", 1)[-1:]


def _removed(data: bytes, secrets: Iterable[bytes]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, WITHHELD.encode())
    return data
