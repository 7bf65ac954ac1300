"""ssh's way out of the sandbox, since ssh obeys no proxy variable.

    connector.py PROXY-PORT HOST PORT

It runs as ssh's ProxyCommand under `python -I -S`, so it imports only the standard library.
"""

import contextlib
import os
import socket
import sys
import threading

_INSIDE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_PIECE_BYTES = 1 << 16


def connect(proxy_port: int, host: str, port: int) -> socket.socket:
    """A server in the sandbox comes first, as it would for any other program."""
    if host in _INSIDE:
        with contextlib.suppress(OSError):
            return socket.create_connection((host, port))
    tunnel = socket.create_connection(("127.0.0.1", proxy_port))
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    tunnel.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    answer = b""
    # A byte at a time, because the server's greeting follows at once.
    while not answer.endswith(b"\r\n\r\n") and (byte := tunnel.recv(1)):
        answer += byte
    status = answer.partition(b"\r\n")[0].partition(b" ")[2].decode(errors="replace")
    if not status.startswith("200"):
        raise ConnectionError(f"the proxy answered {status or 'nothing'}")
    return tunnel


def send_input(connection: socket.socket) -> None:
    """Until ssh has no more to say."""
    with contextlib.suppress(OSError):
        while data := os.read(0, _PIECE_BYTES):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def main() -> None:
    """Relays between ssh and the server, until the server hangs up."""
    proxy_port, host, port = sys.argv[1:]
    try:
        connection = connect(int(proxy_port), host, int(port))
    except OSError as error:
        sys.exit(f"cannot reach {host} port {port}: {error}")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=send_input, args=[connection], daemon=True).start()
    with contextlib.suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := connection.recv(_PIECE_BYTES):
            output.write(data)
            output.flush()


if __name__ == "__main__":
    main()
