"""A TCP relay on loopback that can lose replies, and cut and refuse connections."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target):
        self.losing_replies = self.refusing = False
        self._target, self._sockets = target, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for open_socket in list(self._sockets):
            _shut(open_socket)
        self.losing_replies = False

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            if self.refusing:
                near.close()
                continue
            try:
                far = socket.create_connection(("127.0.0.1", self._target))
            except OSError:
                near.close()
                continue
            for source, sink in ((near, far), (far, near)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.add(source)
                threading.Thread(target=self._pump, args=(source, sink, source is far), daemon=True).start()

    def _pump(self, source, sink, carries_replies):
        lost = False  # TCP leaves no holes: after one lost byte, nothing more gets through.
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                lost = lost or (carries_replies and self.losing_replies)
                if not lost:
                    sink.sendall(data)
        self._sockets.discard(source)
        _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
