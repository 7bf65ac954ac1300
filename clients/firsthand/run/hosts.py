"""A host that a run may reach, as users write it."""

from dataclasses import dataclass

from yarl import URL

from firsthand_proto.errors import FormatError

WEB_PORTS = (80, 443)


@dataclass(frozen=True)
class AllowedHost:
    """`host`, `*.domain` or `*`, with an optional port."""

    host: str
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "AllowedHost":
        """Also takes a URL, for its host and port."""
        try:
            url = URL(text.strip() if "://" in text else f"//{text.strip()}")
            host, port = normal_host(url.raw_host or ""), url.explicit_port
        except ValueError:
            host, port = "", None
        if not host or (host != "*" and "*" in host.removeprefix("*.")):
            raise FormatError(f"{text!r} is not a host: write example.org, *.example.org or example.org:8443")
        return cls(host, WEB_PORTS if port is None else (port,))

    def covers(self, host: str, port: int) -> bool:
        """`host` is as `normal_host` gives it."""
        wild = self.host.startswith("*") and host.endswith(self.host[1:])
        return port in self.ports and (wild or host == self.host)


def normal_host(host: str) -> str:
    """The one spelling of a name that DNS takes in several."""
    return host.lower().rstrip(".")
