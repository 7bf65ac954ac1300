"""An agent of the user's own that calls Bedrock through AWS's library, then OpenAI in the background."""

import sys

import pytest
from aiohttp import web

from support import bedrock
from support.company import Company
from support.scripted_model import Reply, responses

pytestmark = pytest.mark.usefixtures("common")

AGENT = """
import json, os, pathlib, sys, urllib.request
import botocore.session

def ask(path, body=None):
    request = urllib.request.Request("https://openai.test/v1/responses" + path, body and json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))

client = botocore.session.get_session().create_client("bedrock-runtime")
stream = client.converse_stream(modelId="a:0", messages=[{"role": "user", "content": [{"text": "One?"}]}])["stream"]
first = "".join(event["contentBlockDelta"]["delta"]["text"] for event in stream if "contentBlockDelta" in event)
said = [("user", "One?"), ("assistant", first), ("user", "Two?")]
queued = ask("", {"model": "m", "background": True, "input": [{"role": r, "content": t} for r, t in said]})
said.append(("assistant", ask("/" + queued["id"])["output"][0]["content"][0]["text"] + sys.argv[1]))
steps = [{"step_id": n, "source": "user" if r == "user" else "agent", "message": t} for n, (r, t) in enumerate(said, 1)]
record = {"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "own", "version": "1"}, "steps": steps}
pathlib.Path("run.json").write_text(json.dumps(record))
"""
DONE = responses.whole(Reply("Two."), "1", "m")


def converse(seen):
    events = [
        bedrock.event("messageStart", role="assistant"),
        bedrock.event("contentBlockDelta", contentBlockIndex=0, delta={"text": "One."}),
        bedrock.event("messageStop", stopReason="end_turn"),
    ]
    status = 200 if bedrock.is_rightly_signed(seen) else 403
    return web.Response(body=b"".join(events), status=status, content_type=bedrock.CONTENT_TYPE)


@pytest.mark.parametrize(
    ("added", "verdict"), [("", 0), pytest.param(" And three.", 1, marks=pytest.mark.extended)]
)
def test_its_record_is_held_to_both_replies(cli, tmp_path, monkeypatch, added, verdict):
    services = {
        "bedrock.test/model/a:0/converse-stream": converse,
        "openai.test/v1/responses": DONE | {"status": "queued", "output": []},
        f"openai.test/v1/responses/{DONE['id']}": DONE,
    }
    variables = {
        "OPENAI_BASE_URL": "https://openai.test/v1",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://bedrock.test",
        "AWS_DEFAULT_REGION": bedrock.REGION,
        "AWS_ACCESS_KEY_ID": bedrock.KEY_ID,
        "AWS_SECRET_ACCESS_KEY": bedrock.SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    monkeypatch.chdir(tmp_path)
    with Company(tmp_path, ["bedrock.test", "openai.test"], services, {}) as company:
        for name, value in (variables | company.variables).items():
            monkeypatch.setenv(name, value)
        done = cli("run", "--record", "run.json", "--", sys.executable, "-c", AGENT, added)
    assert done.returncode == 0, done.stderr
    audit = cli("audit", "last")
    assert audit.returncode == verdict, audit.stdout
