"""The leg from the proxy to the world, through the user's own proxy and certificate roots if any."""

import asyncio
import ipaddress
from collections.abc import Mapping
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.client_middlewares import ClientMiddlewareType
from yarl import URL

from firsthand.run.witness.proxy.credentials import basic_authorization
from firsthand.run.witness.proxy.messages import MAX_HEADER_BYTES
from firsthand.run.witness.proxy.roots import outward_context
from firsthand_proto.errors import FormatError

CONNECT_SECONDS = 30


class Outward:
    """Makes the proxy's own connections."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._tls = outward_context(environ)
        self._connector = aiohttp.TCPConnector(limit=0, ssl=self._tls or True)
        self.session = self.new_session()

    def new_session(self, *middlewares: ClientMiddlewareType) -> aiohttp.ClientSession:
        """A client that adds no header, keeps no cookie, decompresses nothing and never gives up."""
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            middlewares=middlewares,
        )

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> aiohttp.ClientResponse:
        """Returns once the reply's head has come."""
        via = self.proxy_for(url.scheme, url.host or "", url.port)
        return await self.session.request(
            method, url, headers=headers, data=body or None, allow_redirects=False, proxy=via
        )

    def proxy_for(self, scheme: str, host: str, port: int | None) -> URL | None:
        """The user's own proxy, unless the host is exempt from it."""
        named = self._variable(f"{scheme}_proxy") or self._variable("all_proxy")
        exceptions = {"no": self._variable("no_proxy")}
        if not named or is_local(host) or proxy_bypass_environment(f"{host}:{port}", exceptions):
            return None
        try:
            url = URL(named if "://" in named else f"http://{named}")
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise FormatError(
                f"set {scheme.upper()}_PROXY to an http or https proxy; no other kind is supported"
            )
        return url

    async def connect(
        self, host: str, port: int, via: URL | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A plain connection, through the proxy `via` if there is one."""
        async with asyncio.timeout(CONNECT_SECONDS):
            if via is None:
                return await asyncio.open_connection(host, port)
            tls = (self._tls or True) if via.scheme == "https" else None
            reader, writer = await asyncio.open_connection(via.host, via.port, ssl=tls)
            try:
                writer.write(_connect_request(host, port, via))
                answer = await reader.readuntil(b"\r\n\r\n")
                if not answer.partition(b" ")[2].startswith(b"2"):
                    raise ConnectionRefusedError(f"your proxy answered {answer[9:12].decode('latin-1')}")
            except BaseException:
                writer.close()
                raise
            return reader, writer

    async def close(self) -> None:
        """Closes the connections that were kept alive."""
        await self.session.close()
        await self._connector.close()

    def _variable(self, name: str) -> str:
        return (self._environ.get(name) or self._environ.get(name.upper()) or "").strip()


def is_local(host: str) -> bool:
    """Whether a name or an address means this machine, or its link."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.lower().rstrip('.')}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


def authority(host: str, port: int) -> str:
    """A host and a port as a URL writes them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def cause_of(error: Exception) -> str:
    """aiohttp's own messages can quote a URL, and with it a key or a proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error.certificate_error}. To trust a private authority, set SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"your proxy answered {error.status}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, FormatError) else type(error).__name__


def _connect_request(host: str, port: int, via: URL) -> bytes:
    lines = [f"CONNECT {authority(host, port)} HTTP/1.1", f"Host: {authority(host, port)}"]
    if via.raw_user is not None:
        lines.append(f"Proxy-Authorization: {basic_authorization(via)}")
    return "\r\n".join([*lines, "", ""]).encode()
