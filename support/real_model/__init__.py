"""A small real model behind llama.cpp's server, which speaks both OpenAI's and Anthropic's API."""

import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from support.harnesses import install
from support.tools import TOOLS, wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WEIGHTS = TOOLS / "real-model" / "model.gguf"
_SERVER = TOOLS / "llama-server" / "bin" / "llama-server"
_HERE = Path(__file__).parent


def fetch():
    """Installs the server, and downloads and converts the model, unless that was done before."""
    install.from_conda_forge(_SERVER.parents[1], "llama.cpp=*=cpu*")
    if not _WEIGHTS.exists():
        packages = ("gguf", "huggingface-hub", "ml-dtypes", "safetensors")
        python = install.environment(_WEIGHTS.parent / "converter", *packages)
        subprocess.run([python, _HERE / "convert.py", MODEL, _WEIGHTS], check=True)


@contextmanager
def serving(log):
    """Yields the server's address. It uses one thread, and keeps each reply short."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    limits = ["--threads", "1", "--parallel", "1", "--ctx-size", "8192", "--n-predict", "96"]
    argv = [_SERVER, "-m", _WEIGHTS, "--port", str(port), *limits]
    with open(log, "wb") as output, subprocess.Popen(argv, stdout=output, stderr=output) as server:
        try:
            wait_for(lambda: server.poll() is not None or _is_ready(url), 120)
            assert server.poll() is None, log.read_text()
            yield url
        finally:
            server.kill()


def _is_ready(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/health"):
            return True
    except OSError:
        return False
