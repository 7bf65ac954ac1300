"""The latency that the proxy and the gateway add while recording durably, beside what LiteLLM's proxy adds.

    python -m benchmarks.proxy_latency [--requests N]

Each server is its own process, on loopback alone. The proxy and `firsthand gateway` write to their spools and
a real embedded ledger, with fsync on. LiteLLM is run with no database, logging or callbacks. None of the three
speaks TLS. The conversations are generated.
"""

import argparse
import asyncio
import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

import firsthand
from firsthand.run.witness.proxy import Proxy, Route
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from support.streams import completion
from support.tools import FIRSTHAND, TOOLS, loopback_only, wait_for

LITELLM = TOOLS / "litellm"
PORTS = {"direct": 8101, "proxy": 8102, "gateway": 8103, "litellm": 8104}  # in a network namespace of our own
TARGET = 0.25
WARM_UP = 10
MESSAGE_BYTES = 2000


def serve_model():
    async def answer(request):
        await request.read()
        return web.Response(body=completion("Running the tests. " * 20), content_type="application/json")

    application = web.Application(client_max_size=1 << 24)
    application.router.add_post("/v1/chat/completions", answer)
    web.run_app(application, host="127.0.0.1", port=PORTS["direct"], print=None, access_log=None)


def serve_proxy():
    async def until_input_ends(chain):
        routes = [Route("", f"http://127.0.0.1:{PORTS['direct']}")]
        async with Proxy(chain, routes, port=PORTS["proxy"], environ={}):
            await asyncio.to_thread(sys.stdin.read)

    with connect(create=True) as ledger:
        run = ledger.open([Standing.MODEL])
        chain = run.chain(Standing.MODEL)
        asyncio.run(until_input_ends(chain))
        chain.end()
        run.close()
        print(ledger.heads(run.id)[0].seq)


def conversations(size, resent):
    """Requests of about `size` bytes: an agent's, whose last turn is new, or ones that are new throughout."""
    generator = random.Random(size)
    vocabulary = Path(argparse.__file__).read_text().split()

    def message(number):
        text = " ".join(generator.choices(vocabulary, k=MESSAGE_BYTES // 5))[: MESSAGE_BYTES - 60]
        return {"role": ("assistant", "user")[number % 2], "content": text}

    count = size // MESSAGE_BYTES
    messages = []
    while True:
        messages = messages[: count - 2] if resent else []
        messages += map(message, range(len(messages), count))
        yield json.dumps({"model": "scripted", "messages": messages}).encode()


def timed(connection, prefix, body):
    headers = {"Content-Type": "application/json", "Authorization": "Bearer sk-dummy-0123456789"}
    started = time.perf_counter()
    connection.request("POST", f"{prefix}/v1/chat/completions", body, headers)
    response = connection.getresponse()
    answer = response.read()
    elapsed = time.perf_counter() - started
    assert response.status == 200 and b"Running the tests" in answer, answer
    time.sleep(0.05)  # so that work a server does after replying does not slow the next one's turn
    return elapsed * 1000


def measure(size, resent, requests, prefixes):
    """Median milliseconds for each way, which take turns with the same requests."""
    connections = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in PORTS.items()}
    times = {name: [] for name in PORTS}
    for _, body in zip(range(WARM_UP + requests), conversations(size, resent), strict=False):
        for name, connection in connections.items():
            times[name].append(timed(connection, prefixes.get(name, ""), body))
    return {name: statistics.median(taken[WARM_UP:]) for name, taken in times.items()}


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def start_servers(stack, folder):
    def start(argv, **options):
        process = stack.enter_context(subprocess.Popen(argv, env=environ, **options))
        stack.callback(process.terminate)
        return process

    environ = {
        "PATH": os.environ["PATH"],
        "HOME": folder,
        "FIRSTHAND_HOME": f"{folder}/firsthand",
        "OPENAI_API_KEY": "sk-dummy-9876543210",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MASTER_KEY": "sk-dummy-0123456789",
    }
    model = {
        "model": "openai/gpt-4o",
        "api_base": f"http://127.0.0.1:{PORTS['direct']}/v1",
        "api_key": "dummy",
    }
    config = Path(folder, "litellm.yaml")
    config.write_text(json.dumps({"model_list": [{"model_name": "scripted", "litellm_params": model}]}))
    address = ["--host", "127.0.0.1", "--port", str(PORTS["litellm"])]
    start([LITELLM / "bin/litellm", "--config", config, *address], stdout=subprocess.DEVNULL, cwd=folder)
    start([sys.executable, "-m", __spec__.name, "--role", "model"])
    upstream = f"--upstream=openai={model['api_base']}"
    start(
        [FIRSTHAND, "gateway", upstream, f"--listen=127.0.0.1:{PORTS['gateway']}"], stderr=subprocess.DEVNULL
    )
    argv = [sys.executable, "-m", __spec__.name, "--role", "proxy"]
    proxy = start(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    wait_for(lambda: all(map(listening, PORTS.values())), 500)
    return proxy


def compare(requests):
    cases = [(size, resent) for resent in (True, False) for size in (8_000, 400_000)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        proxy = start_servers(stack, folder)
        os.environ["FIRSTHAND_HOME"] = f"{folder}/firsthand"
        print(f"{'request':<24}{'direct':>10}{'LiteLLM adds':>14}{'proxy adds':>22}{'gateway adds':>22}")
        with firsthand.open_run(gateway=f"127.0.0.1:{PORTS['gateway']}") as run:
            for size, resent in cases:
                medians = measure(size, resent, requests, {"gateway": urlsplit(run.base_url).path})
                print(
                    f"{size // 1000:>3} KB, {'history resent' if resent else 'all new':<16}{row(medians)}",
                    flush=True,
                )
        print(f"In brackets is the ratio to LiteLLM, with * if it is over the target of {TARGET}.")
        expected = 2 * len(cases) * (WARM_UP + requests) + 1
        with connect() as ledger:
            by_gateway = max(head.seq for head in ledger.heads(run.id))
        assert int(proxy.communicate()[0]) == by_gateway == expected, "the ledger lacks some of the traffic"


def row(medians):
    added = {name: median - medians["direct"] for name, median in medians.items()}
    cells = [f"{medians['direct']:>7.2f} ms", f"{added['litellm']:>11.2f} ms"]
    for name in ("proxy", "gateway"):
        ratio = added[name] / added["litellm"]
        cells.append(f"{added[name]:>11.2f} ms ({ratio:.2f}){'*' if ratio > TARGET else ' '}")
    return "".join(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--role", choices=["model", "proxy", "client"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        {"model": serve_model, "proxy": serve_proxy, "client": lambda: compare(options.requests)}[
            options.role
        ]()
        return
    if not (LITELLM / "bin/litellm").exists():
        subprocess.run([sys.executable, "-m", "venv", LITELLM], check=True)
        subprocess.run([LITELLM / "bin/pip", "install", "--quiet", "litellm[proxy]"], check=True)
    argv = [sys.executable, "-m", __spec__.name, "--role", "client", "--requests", options.requests]
    sys.exit(subprocess.run(loopback_only(argv)).returncode)


if __name__ == "__main__":
    main()
