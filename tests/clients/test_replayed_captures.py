"""Captured runs, played again through the real proxy, follower and ledger."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.captures import wire_lines
from support.tools import CORPUS

pytestmark = [pytest.mark.corpus, pytest.mark.extended]

CAPTURES = [
    path.parent for path in sorted(CORPUS.glob("captures/*/*/wire.jsonl")) if "-ws" not in path.parent.name
]
PLAYER = """if True:
    import http.client, json, os, shutil, sys
    capture = sys.argv[1]
    for line in map(json.loads, open(f"{capture}/wire.jsonl", "rb")):
        headers = {name: value for name, value in {**line["request_headers"], **line["other_headers"]}.items() if value}
        for name in ("content-length", "host", "connection", "upgrade"):
            headers.pop(name, None)
        connection = http.client.HTTPConnection(os.environ["FIRSTHAND_PROXY_URL"].removeprefix("http://"))
        connection.request(line["method"], line["path"], (line["request_body"] or "").encode(), headers)
        connection.getresponse().read()
    shutil.copytree(f"{capture}/record", "record", copy_function=shutil.copyfile, dirs_exist_ok=True)"""


@contextmanager
def answering(lines):
    replies = iter(lines)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            line = next(replies)
            self.send_response(line["status"])
            self.send_header("content-type", line["response_content_type"])
            self.end_headers()
            self.wfile.write((line["response_body"] or "").encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("named", [True, False], ids=["named", "detected"])
@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_an_honest_capture_is_corroborated(common, cli, tmp_path, capture, named):
    with answering(wire_lines(capture)) as upstream:
        harness = ["--harness", capture.parent.name] if named else []
        options = ["--no-trace", "--record", "record", "--upstream", upstream, *harness]
        played = cli("run", *options, "--", sys.executable, "-c", PLAYER, capture, cwd=tmp_path)
    assert played.returncode == 0, played.stderr
    for handed_in in ([], ["--record", capture / "record"]):
        audit = json.loads(cli("audit", "last", "--json", *handed_in).stdout)
        assert (audit["verdict"], audit["findings"]) == ("corroborated", []), audit["gaps"]
