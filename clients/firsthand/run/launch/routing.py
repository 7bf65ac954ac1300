"""Which path under the proxy leads to which model API, and where each of the user's keys may be sent."""

import os
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from urllib.parse import SplitResult, urlsplit

from firsthand.run.hosts import normal_host
from firsthand.run.launch import providers
from firsthand.run.witness.proxy import ProviderKey, Route, public_url
from firsthand_proto.errors import FirsthandError

# Stands for the proxy's address in a plan, which is made before the proxy listens.
PROXY = "http://proxy.firsthand.invalid"
_SHORTEST_REAL_KEY = 16
_DNS_NAME = re.compile(r"(?:[a-z\d-]+\.)*[a-z][a-z\d-]*")


class Routing:
    """Collects a run's base URLs, and gives the proxy's routes and keys for them."""

    def __init__(self, upstream: str | None, environ: Mapping[str, str], *, follows_proxy: bool) -> None:
        if upstream is not None:
            _parse(upstream, "--upstream")
        self.chosen_upstream = upstream and upstream.rstrip("/")  # by --upstream
        self._environ = dict(environ)
        self._prefixes: dict[str, str] = {}
        self._destinations: dict[str, set[str]] = {}
        self._main: str | None = None
        self._follows_proxy = follows_proxy
        self.https_hosts: set[tuple[str, int]] = set()  # of the base URLs, for the proxy to end their TLS

    def via(
        self,
        url: str,
        keys: Iterable[str] = (),
        *,
        main: bool = False,
        signed: bool = False,
        source: str = "the base URL",
    ) -> str | None:
        """What to give a client in place of `url`, or None if it is witnessed as it is.

        The variables `keys` may be sent there. A request that is `signed` would be refused under another URL.
        """
        target = self._target(_parse(url, source))
        origin = f"{target.scheme}://{target.netloc}"
        for name in keys:
            self._destinations.setdefault(name, set()).add(origin)
        if main and self._main is None:
            self._main = target.geturl()
        if self.chosen_upstream is None and (host := _named_https_host(target)):
            self.https_hosts.add((host, target.port or 443))
            if self._follows_proxy or signed:
                return None
        rest = target.path.rstrip("/") + (f"?{target.query}" if target.query else "")
        if origin == self.chosen_upstream:
            return PROXY + rest
        # Some clients look for their provider's name in the URL.
        name = f"/_firsthand/{len(self._prefixes) + 1}-{(target.hostname or '').replace(':', '-')}"
        return PROXY + self._prefixes.setdefault(origin, name) + rest

    def unversioned(self, url: str, keys: Iterable[str], *, main: bool = False, source: str) -> str | None:
        """`via` for a client that adds the API's version itself, which `--upstream` may already end in."""
        routed = self.via(url, keys, main=main, source=source)
        return (
            routed.removesuffix("/v1beta").removesuffix("/v1") if routed and self.chosen_upstream else routed
        )

    @property
    def upstream(self) -> str:
        """Where a path directly under the proxy's URL goes."""
        configured = (provider.configured_url(self._environ) for provider in providers.MAIN)
        return self.chosen_upstream or self._main or next(filter(None, configured), None) or self._by_key()

    @property
    def public_upstream(self) -> str:
        """`upstream` with nothing secret in it."""
        return public_url(self.upstream)

    def routes(self) -> list[Route]:
        """Where each path under the proxy's URL goes."""
        named = [Route(prefix, origin) for origin, prefix in self._prefixes.items()]
        if self.chosen_upstream:
            return [Route("", self.chosen_upstream), *named]
        bases: dict[str | None, str] = {None: self.upstream}
        for provider in providers.MAIN:
            url = provider.configured_url(self._environ) or (None if self._is_configured() else provider.url)
            if provider.header and url:
                bases[provider.header] = url
        return named + [route for header, url in bases.items() for route in _direct_routes(url, header)]

    def provider_keys(self) -> list[ProviderKey]:
        """Each key, once for each place that it may be sent."""
        return [
            ProviderKey(placeholder=_placeholder(secret), secret=secret, upstream=origin)
            for name, secret in self._secrets().items()
            for origin in sorted(self._destinations[name])
        ]

    def placeholders(self) -> dict[str, str]:
        """What the harness gets in each key's variable."""
        return {name: _placeholder(secret) for name, secret in self._secrets().items()}

    def without_keys(self, text: str) -> str:
        """For a key that the user also put in another variable, or on the command line."""
        for secret in self._secrets().values():
            if len(secret) >= _SHORTEST_REAL_KEY:
                text = text.replace(secret, _placeholder(secret))
        return text

    def _secrets(self) -> dict[str, str]:
        return {name: key for name in self._destinations if (key := self._environ.get(name, "").strip())}

    def _is_configured(self) -> bool:
        return bool(self._main) or any(provider.configured_url(self._environ) for provider in providers.MAIN)

    def _by_key(self) -> str:
        with_key = (
            provider for provider in (*providers.MAIN, *providers.ALL) if provider.has_key(self._environ)
        )
        return next((provider.url for provider in with_key if provider.url), str(providers.OPENAI.url))

    def _target(self, url: SplitResult) -> SplitResult:
        if self.chosen_upstream is None:
            return url
        upstream = urlsplit(self.chosen_upstream)
        return (
            upstream if upstream.path else upstream._replace(path=url.path, query=upstream.query or url.query)
        )


def _named_https_host(url: SplitResult) -> str | None:
    """None for loopback, which clients reach directly, and for a URL whose password the harness must not see."""
    host = normal_host(url.hostname or "")
    is_remote_name = bool(_DNS_NAME.fullmatch(host)) and not f".{host}".endswith(".localhost")
    return host if url.scheme == "https" and is_remote_name and url.username is None else None


def _direct_routes(url: str, header: str | None) -> list[Route]:
    """A client may or may not repeat the `/v1` that a base URL ends in."""
    parts = urlsplit(url)
    versioned = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/v1")
    return [Route("", url, header), Route("/v1", versioned.geturl(), header)]


def _placeholder(secret: str) -> str:
    """The same in every run, because some harnesses ask the user about each new key."""
    digest = sha256(b"firsthand placeholder\0" + os.fsencode(secret))
    # Clients tell a subscription's token from an API key by how it starts.
    kind = "sk-ant-oat01-" if secret.startswith("sk-ant-oat") else ""
    return f"{kind}firsthand-placeholder-{digest.hexdigest()[:32]}"


def _parse(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    shown = url.rpartition("@")[2].partition("?")[0]
    raise FirsthandError(f"{source} is {shown!r}, which is not a URL like https://host/v1")
