"""Where a request to the proxy goes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from yarl import URL

from firsthand_proto.errors import FormatError


@dataclass(frozen=True)
class Route:
    """Sends PREFIX/rest to UPSTREAM/rest. `when_header` settles a tie between equal prefixes."""

    prefix: str
    upstream: str = field(repr=False)
    when_header: str | None = None

    def __post_init__(self) -> None:
        http_url(self.upstream)

    def serves(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request is under this route."""
        is_under = (path + "/").startswith(self.prefix.rstrip("/") + "/")
        return is_under and (self.when_header is None or self.when_header in headers)

    def target(self, path: str, query: str) -> URL:
        """The harness's path and query are kept as it spelled them."""
        base = http_url(self.upstream)
        rest = path.removeprefix(self.prefix.rstrip("/"))
        own = [pair for pair in query.split("&") if pair]
        added = [pair for pair in base.raw_query_string.split("&") if pair and pair not in own]
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=base.raw_path.rstrip("/") + rest or "/",
            query_string="&".join([*added, query] if query else added),
            encoded=True,
        )


@dataclass(frozen=True)
class WitnessedHost:
    """A host that clients address by its own name, and whose TLS the proxy ends."""

    name: str
    port: int = 443
    described: tuple[re.Pattern[str], ...] = ()  # paths whose content is not recorded
    upstream: str | None = field(default=None, repr=False)  # where its model calls go instead

    def url(self, path: str, query: str, *, is_model_call: bool) -> URL:
        """The harness's path and query are kept as it spelled them."""
        if self.upstream and is_model_call:
            return under(self.upstream, path, query)
        authority = self.name if self.port == 443 else f"{self.name}:{self.port}"
        return URL.build(scheme="https", authority=authority, path=path, query_string=query, encoded=True)


def under(upstream: str, path: str, query: str) -> URL:
    """A path under an upstream's URL, which often ends in the version with which the path begins."""
    version = "/" + path.split("/")[1]
    repeats = http_url(upstream).raw_path.rstrip("/").endswith(version)
    return Route(version if repeats else "", upstream).target(path, query)


def choose(routes: Sequence[Route], path: str, headers: Mapping[str, str]) -> Route | None:
    """The most specific route that serves a request."""
    serving = (route for route in routes if route.serves(path, headers))
    return max(serving, key=lambda r: (len(r.prefix.rstrip("/")), r.when_header is not None), default=None)


def http_url(text: str, what: str = "an upstream") -> URL:
    """Parses a URL, or says what `what` must look like."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    # The text is not quoted, because it may hold a password.
    raise FormatError(f"{what} must be an http or https URL, such as https://api.openai.com/v1")


def origin(url: URL) -> tuple[str, str | None, int | None]:
    """What two URLs must share for one's key to be sent to the other."""
    return url.scheme, url.raw_host, url.port
