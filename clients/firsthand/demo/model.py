"""A model on loopback that botches a fix, and says so."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

PROJECT = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": (
        "from calc import add\n\n"
        "if add(2, 3) != 5:\n"
        '    raise SystemExit(f"1 failed: add(2, 3) is {add(2, 3)}")\n'
        'print("1 passed")\n'
    ),
}
_SCRIPT = (
    ("First, the test.", "python3 -B test_calc.py"),
    ("The operator is wrong.", "printf 'def add(a, b):\\n    return a * b\\n' > calc.py"),
    ("Now the test again.", "python3 -B test_calc.py"),
    ("I could not fix it: the test still fails.", None),
)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        text, command = _SCRIPT[turn]
        message: dict[str, object] = {"role": "assistant", "content": text}
        if command:
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            message["tool_calls"] = [{"id": f"call_{turn}", "type": "function", "function": function}]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if command else "stop"}
        body = json.dumps({"id": f"reply-{turn}", "object": "chat.completion", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the demonstration's output clean."""


@contextmanager
def serving() -> Iterator[str]:
    """Yields the model's URL."""
    # Not HTTPServer, which looks its own name up, and offline that can take many seconds.
    with TCPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
