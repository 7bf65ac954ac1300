"""Requests to an outside party: within a deadline, for a bounded reply, and to no host but the one named."""

import base64
import re
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC
from urllib.parse import unquote, urlsplit

from firsthand_proto.errors import FormatError, UnreachableError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class TimedOutError(UnreachableError):
    pass


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    retry_after: float = 0  # seconds

    def __str__(self) -> str:
        if 300 <= self.status < 400:
            return f"HTTP {self.status}, a redirect, which is not followed; name the final URL"
        detail = " ".join(self.body[:120].decode("ascii", "replace").split())
        return f"HTTP {self.status}" + (f" ({detail})" if detail and detail.isprintable() else "")


class Endpoint:
    """An HTTP or HTTPS URL. A user and password in it go out as basic authentication and are never shown."""

    def __init__(self, url: str) -> None:
        try:
            self._parts = urlsplit(url.strip())
            usable = (
                self._parts.scheme in ("http", "https") and self._parts.hostname and self._parts.port != 0
            )
        except ValueError:
            usable = False
        if not usable:
            raise FormatError(f"{url.rpartition('@')[2]!r} is not a URL; write it as https://HOST/PATH")
        self._public = self._parts._replace(netloc=self._parts.netloc.rpartition("@")[2], fragment="")

    def __str__(self) -> str:
        return self._public._replace(query="").geturl()

    @property
    def host(self) -> str:
        """With its port, if the URL gives one."""
        return self._public.netloc.lower()

    @property
    def is_loopback(self) -> bool:
        """Whether it is on this machine."""
        return self._parts.hostname in _LOOPBACK

    def below(self, path: str) -> "Endpoint":
        return Endpoint(self._parts._replace(path=f"{self._parts.path.rstrip('/')}/{path}").geturl())

    def get(self, timeout: float, max_reply_bytes: int) -> Reply:
        return self._send(None, {}, timeout, max_reply_bytes)

    def post(self, body: bytes, content_type: str, timeout: float, max_reply_bytes: int) -> Reply:
        return self._send(body, {"Content-Type": content_type}, timeout, max_reply_bytes)

    def _send(
        self, body: bytes | None, headers: dict[str, str], timeout: float, max_reply_bytes: int
    ) -> Reply:
        from http.client import HTTPException

        outcome: Future[Reply] = Future()

        def exchange() -> None:
            try:
                outcome.set_result(self._exchange(body, headers, timeout, max_reply_bytes))
            except Exception as error:
                outcome.set_exception(error)

        # A socket's timeout covers neither a name look-up nor a reply that drips.
        threading.Thread(target=exchange, daemon=True).start()
        try:
            return outcome.result(timeout)
        except TimeoutError:
            raise TimedOutError(f"{self} did not answer within {timeout:g} s") from None
        except (OSError, HTTPException, ValueError) as error:
            raise UnreachableError(f"{self} cannot be reached: {getattr(error, 'reason', error)}") from None

    def _exchange(
        self, body: bytes | None, headers: dict[str, str], timeout: float, max_reply_bytes: int
    ) -> Reply:
        from urllib import request

        deadline = time.monotonic() + timeout
        headers = {**headers, "User-Agent": "firsthand"}
        if self._parts.username is not None:
            secret = f"{unquote(self._parts.username)}:{unquote(self._parts.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(secret.encode()).decode()}"
        # With only these handlers, a redirect or an error status is a reply like any other.
        opener = request.OpenerDirector()
        proxies = request.ProxyHandler({} if self.is_loopback else None)
        for handler in (proxies, request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
            opener.add_handler(handler)
        with opener.open(request.Request(self._public.geturl(), body, headers), timeout=timeout) as response:
            received = b""
            while chunk := response.read1(1 << 16):
                received += chunk
                if len(received) > max_reply_bytes:
                    raise UnreachableError(f"{self} sent more than {max_reply_bytes} bytes")
                if time.monotonic() > deadline:
                    raise TimeoutError
            return Reply(response.status, received, _seconds_until(response.headers.get("Retry-After", "")))


def _seconds_until(retry_after: str) -> float:
    """The header gives a number of seconds or a date. One that cannot be read asks for nothing."""
    from email.utils import parsedate_to_datetime

    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", retry_after.strip()):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time())
