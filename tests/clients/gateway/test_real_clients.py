"""Providers' own clients and an instrumented framework, which are given only a base URL."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.frameworks import DONE, EXAMPLES, LOOK_UP, REFUND, TASK, frameworks
from support.gateways import KEY
from support.harnesses.install import installed_once
from support.tools import PROJECT, loopback_only

pytestmark = pytest.mark.extended

CLIENTS = Path(__file__).parent / "clients"
WAYS = [
    "chat",
    "chat-stream",
    "responses",
    "responses-stream",
    "responses-socket",
    "messages",
    "messages-stream",
]


def confined(argv, variables, folder, scripts=None, count=1):
    """The ids of the runs that were opened for the agent, and what the model received."""
    done = subprocess.run(
        loopback_only([sys.executable, CLIENTS / "confined.py"]),
        input=pickle.dumps((argv, variables, scripts or {}, count, folder)),
        env={**os.environ, "PYTHONPATH": str(PROJECT)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def official_clients():
    return installed_once("official-clients", CLIENTS / "requirements.txt")


def test_the_official_clients(home, cli, tmp_path):
    argv = [official_clients() / "bin/python", CLIENTS / "official.py", *WAYS]
    runs, received = confined(argv, {"BASE_URLS": "{base_url}"}, tmp_path, count=len(WAYS))
    assert [cli("audit", run).returncode for run in runs] == [0] * len(WAYS)
    assert {
        (each.path, each.headers.get("Authorization"), each.headers.get("x-api-key")) for each in received
    } == {
        ("/v1/chat/completions", f"Bearer {KEY}", None),
        ("/v1/responses", f"Bearer {KEY}", None),
        ("/v1/messages", None, "sk-ant-0123456789abcdefghij"),
    }


def test_the_guides_agent(home, cli, tmp_path):
    (code,) = re.findall(
        r"```py\n(.*?)```", (PROJECT / "docs/guides/witness-a-service.md").read_text(), re.DOTALL
    )
    (packages,) = official_clients().glob("lib/*/site-packages")
    variables = {"FIRSTHAND_GATEWAY": "{gateway}", "FIRSTHAND_HOME": str(home), "PYTHONPATH": str(packages)}
    confined([sys.executable, "-c", code], variables, tmp_path, count=0)
    assert cli("audit", "order-a17").returncode == 0


@pytest.mark.parametrize(("protocol", "endpoint"), [("http/protobuf", "{base_url}"), ("grpc", "{gateway}")])
def test_an_instrumented_framework_needs_only_variables(home, cli, tmp_path, protocol, endpoint):
    variables = {
        "PATH": f"{frameworks()}:/usr/bin:/bin",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OPENAI_API_KEY": "unused",
        "OPENAI_BASE_URL": "{base_url}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20{secret}",
    }
    argv = ["opentelemetry-instrument", "python", EXAMPLES / "frameworks/with_pydantic_ai.py", TASK]
    (run,), _ = confined(argv, variables, tmp_path, {"": [LOOK_UP, REFUND, DONE]})
    audited = cli("audit", run)
    assert audited.returncode == 0, audited.stdout
