"""Which requests get the key, and what they may refer to."""

import gzip
import json

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import firsthand
from firsthand.gateway.endpoints import Api, find_endpoint
from firsthand.gateway.screen import CallScreen
from firsthand.gateway.stored import StoredState
from firsthand.gateway.upstreams import Upstream, default_upstream, read_upstreams
from firsthand.run.witness.proxy.messages import Refusal
from firsthand.run.witness.proxy.recording import Asked
from firsthand_proto.errors import FormatError
from support.gateways import KEY, do_task, send
from support.scripted_model import Reply
from support.streams import question, sse

ASK = {"model": "m", "input": [{"role": "user", "content": "hello"}]}


@pytest.mark.parametrize(
    "request_line",
    [
        "GET /files",
        "GET /chat/completions",
        "GET /chat/completions/chatcmpl-1/messages",
        "POST /v1/threads/thread_1/messages",
        "POST /v1/messages/batches",
        "POST /organization/admin_api_keys",
        "POST /fine_tuning/jobs?x=/chat/completions",
        "POST /../admin/chat/completions",
        "POST /%2e%2e/chat/completions",
        "POST /v1/../chat/completions",
        "POST /files%3F/chat/completions",
        "POST /files;/chat/completions",
        "POST /chat/completions/../../files",
        "POST ///host.invalid/chat/completions",
        "GET /models/..",
        "GET /models/%2e%2e%2ffiles",
        "GET /models/..\\files",
        "DELETE /models/ft:tuned",
        "POST /model/a%2F..%2F..%2Ffiles/converse",
        "GET /responses/resp_other",
        "GET /responses/resp_other/input_items",
        "POST /responses/resp_other/cancel",
        "DELETE /responses/resp_other",
        "GET /conversations/conv_other/items",
    ],
)
def test_a_request_that_is_for_no_model_is_not_forwarded(site, gateway, request_line, shared_run):
    method, path = request_line.split()
    status, answer = send(shared_run.base_url + path, question() if method == "POST" else None, method)
    assert status == 403 and b"firsthand: " in answer
    assert not site.model.received


@pytest.fixture(scope="module")
def shared_run(_site, _gateway):
    return _site.open(_gateway)


def test_the_agent_cannot_choose_another_account_or_host(site, gateway, shared_run):
    chosen = [
        "Authorization",
        "X-Api-Key",
        "OpenAI-Project",
        "Cookie",
        "X-HTTP-Method-Override",
        "X-Custom-Host",
        "X-Session-Id",
        "Content-Type",
    ]
    headers = dict.fromkeys(chosen, "the-agents") | {
        "OpenAI-Beta": "kept",
        "X-Title": "firsthand-gateway-key",
    }
    send(f"{shared_run.base_url}/chat/completions?key=the-agents&api-version=1", question(), headers=headers)
    (received,) = site.model.received
    assert received.path == "/v1/chat/completions?api-version=1"
    assert "the-agents" not in repr(received) and repr(received).count(KEY) == 1
    assert received.headers["OpenAI-Beta"] == "kept"


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_can_be_continued_in_its_own_run_only(site, gateway, shared_run, stream):
    run = site.open(gateway)
    answer = send(f"{run.base_url}/responses", ASK | {"stream": stream})[1]
    response = json.loads(answer.split(b"data: ")[-1])
    response = response.get("response", response)
    continued = ASK | {"previous_response_id": response["id"]}
    referring = {"model": "m", "input": [{"type": "item_reference", "id": response["output"][0]["id"]}]}
    for body in (continued, referring):
        assert send(f"{run.base_url}/responses", body)[0] == 200
        assert send(f"{shared_run.base_url}/responses", body)[0] == 403
    packed = gzip.compress(json.dumps(continued).encode())
    assert send(f"{shared_run.base_url}/responses", packed, headers={"Content-Encoding": "gzip"})[0] == 403
    assert len(site.model.received) == 3
    assert b"Not found" in send(f"{run.base_url}/responses/{response['id']}")[1]  # the model's own answer


async def test_a_websocket_is_screened_message_by_message(site, gateway):
    async def turn(socket, **fields):
        await socket.send_json({"type": "response.create", **ASK, **fields})
        while (event := await socket.receive_json())["type"] not in ("response.completed", "error"):
            pass
        return event

    run, other = site.open(gateway), firsthand.open_run()
    other.unit("user_text", "hello")
    async with aiohttp.ClientSession() as session:
        async with session.ws_connect(f"{run.base_url}/responses") as socket:
            first = (await turn(socket))["response"]["id"]
            assert (await turn(socket, previous_response_id=first))["type"] == "response.completed"
        async with session.ws_connect(f"{other.base_url}/responses") as socket:
            assert (await turn(socket, previous_response_id=first))["status"] == 403
            assert (await socket.receive()).data == aiohttp.WSCloseCode.POLICY_VIOLATION
    assert [received.headers["Authorization"] for received in site.model.received] == [f"Bearer {KEY}"] * 2
    with other:
        do_task(other, "task-after-the-refusal")
    assert site.verdict(other.id) == "corroborated"


def test_a_refused_call_contradicts_no_honest_agent(site, gateway):
    with firsthand.open_run() as run:
        send(f"{run.base_url}/files", b"data")
        run.unit("user_text", "hello")
        assert send(f"{run.base_url}/responses", ASK | {"previous_response_id": "resp_yesterday"})[0] == 403
        do_task(run, "task-refused")
    assert site.verdict(run.id) == "corroborated"


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (Api.RESPONSES, '{"previous_response_id": "X"}'),
        (Api.RESPONSES, '{"previous_response_i\\u0064": "X"}'),
        (Api.RESPONSES, '{"Previous_Response_Id": "X"}'),
        (Api.RESPONSES, '{"response": {"previous_response_id": "X"}}'),
        (Api.RESPONSES, '{"conversation": "X"}'),
        (Api.RESPONSES, '{"conversation": {"id": "X"}}'),
        (Api.RESPONSES, '{"input": [{"id": "X"}]}'),
        (Api.RESPONSES, '{"items": [{"type": "item_reference", "id": "X", "call_id": "c"}]}'),
        (Api.RESPONSES, '{"input": [{"type": "reasoning", "id": "X", "summary": []}]}'),
        (Api.RESPONSES, '{"input": [{"type": "image_generation_call", "id": "X"}]}'),
        (Api.RESPONSES, '{"input": [{"type": "mcp_approval_response", "approval_request_id": "X"}]}'),
        (Api.RESPONSES, '{"tools": [{"type": "code_interpreter", "container": "X"}]}'),
        (Api.MESSAGES, '{"container": "X"}'),
        (Api.MESSAGES, '{"c\\u006fntainer": "X"}'),
        (Api.MESSAGES, '{"container": {"id": "X", "skills": []}}'),
        (Api.CHAT, '{"messages": [{"role": "assistant", "audio": {"id": "X"}}]}'),
    ],
)
def test_each_way_to_name_stored_state(api, body):
    StoredState(api, {"X"}).check(body.encode())
    with pytest.raises(Refusal, match="did not receive"):
        StoredState(api, {"Y"}).check(body.encode())


@pytest.mark.parametrize(
    "body",
    [
        b'{"previous_response_id": "X", "previous_response_id": null}',
        b'{"previous_response_id": ["X"]}',
        '{"previous_response_id": "X"}'.encode("utf-16"),
        b'{"previous_response_id": "X",}',
        b"[" * 100_000,
    ],
    ids=range(5),
)
def test_a_request_that_a_provider_could_read_otherwise_is_refused(body):
    with pytest.raises(Refusal):
        StoredState(Api.RESPONSES, set()).check(body)


def test_history_from_an_earlier_run_may_be_sent_whole():
    items = [
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"text": "Hi."}]},
        {"type": "reasoning", "id": "rs_1", "encrypted_content": "c2VhbGVk"},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "arguments": '{"id": "X"}'},
        {"type": "function_call_output", "call_id": "c", "output": ""},
    ]
    tools = [{"type": "code_interpreter", "container": {"type": "auto"}}, {"parameters": {"id": 1, "ID": 2}}]
    body = json.dumps({"input": items, "tools": tools, "previous_response_id": None}).encode()
    own = set()
    screen = StoredState(Api.RESPONSES, own)
    screen.check(body)
    screen.learn({}, json.dumps({"id": "cmp_1", "output": items}).encode())  # compaction hands the input back
    assert own == {"cmp_1"}


@given(st.booleans(), st.booleans(), st.integers(1, 200))
def test_ids_are_learnt_only_from_their_places_however_a_reply_is_split(streamed, packed, size):
    response = {
        "id": "resp_1",
        "metadata": {"id": "planted"},
        "output": [{"id": "msg_1", "x": {"id": "planted"}}],
    }
    reply = (
        sse({"type": "response.completed", "response": response})
        if streamed
        else json.dumps(response).encode()
    )
    reply, own = gzip.compress(reply) if packed else reply, set()
    screen = StoredState(Api.RESPONSES, own)
    for start in range(0, len(reply), size):
        screen.learn({"content-encoding": "gzip" if packed else ""}, reply[start : start + size])
    assert own == {"resp_1", "msg_1"}


@given(st.integers(1, 80))
def test_the_key_does_not_pass_in_a_successful_reply_however_it_is_split(size):
    outgoing = Upstream("openai", "http://x.invalid", key=KEY).outgoing(Api.CHAT, "/chat/completions", "", {})
    screen = CallScreen(Asked("POST", outgoing, b"{}", 0), None, None)
    reply = f"sk-{KEY} and {KEY[:9]}".encode()
    pieces = [
        screen.relayed(reply[start : start + size], is_last=False) for start in range(0, len(reply), size)
    ]
    assert b"".join(pieces) + screen.relayed(b"", is_last=True) == f"sk-[withheld] and {KEY[:9]}".encode()


def test_an_agent_reads_what_the_ledger_holds_where_a_reply_quotes_the_key(site, gateway):
    site.model.load({"": [Reply(f"Your key is {KEY}.")]}, lambda body: None)
    with firsthand.open_run() as run:
        run.unit("user_text", "hello")
        text = json.loads(send(f"{run.base_url}/chat/completions", question())[1])["choices"][0]["message"][
            "content"
        ]
        run.unit("model_text", text)
    assert text == "Your key is [withheld]." and site.verdict(run.id) == "corroborated"


def test_a_container_is_learnt_from_a_stream():
    own = set()
    delta = {"type": "message_delta", "delta": {"container": {"id": "container_1"}}}
    StoredState(Api.MESSAGES, own).learn({}, b"event: message_delta\r\n" + sse(delta))
    assert own == {"container_1"}


@pytest.mark.parametrize(
    ("given", "path", "url", "headers"),
    [
        (
            "openai",
            "/chat/completions",
            "https://api.openai.com/v1/chat/completions",
            {"Authorization": "Bearer o"},
        ),
        (
            "https://api.openai.com",
            "/responses",
            "https://api.openai.com/v1/responses",
            {"Authorization": "Bearer o"},
        ),
        ("openai anthropic", "/v1/messages", "https://api.anthropic.com/v1/messages", {"x-api-key": "a"}),
        ("anthropic", "/messages", "https://api.anthropic.com/v1/messages", {"x-api-key": "a"}),
        (
            "anthropic openai",
            "/v1/embeddings",
            "https://api.openai.com/v1/embeddings",
            {"Authorization": "Bearer o"},
        ),
        (
            "openai gemini",
            "/v1beta/models/g-2.5:generateContent",
            "https://generativelanguage.googleapis.com/v1beta/models/g-2.5:generateContent",
            {"x-goog-api-key": "g"},
        ),
        (
            "azure=https://x.invalid",
            "/openai/deployments/d/chat/completions",
            "https://x.invalid/openai/deployments/d/chat/completions",
            {"api-key": "z"},
        ),
        ("own=http://x.invalid/v1", "/v1/messages", "http://x.invalid/v1/messages", {}),
    ],
)
def test_a_key_goes_to_its_own_upstream_in_that_apis_header(given, path, url, headers):
    keys = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a", "GEMINI_API_KEY": "g", "AZURE_API_KEY": "z"}
    api = find_endpoint("POST", path).api
    outgoing = default_upstream(read_upstreams(given.split(), keys), api).outgoing(api, path, "", {})
    assert (str(outgoing.url), dict(outgoing.headers)) == (url, headers)


def test_a_key_is_read_from_a_file_as_an_editor_saves_it(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsk-1\r\n\r\n")
    assert read_upstreams(["openai"], {"OPENAI_API_KEY_FILE": str(tmp_path / "key")})["openai"].key == "sk-1"


@pytest.mark.parametrize(
    ("given", "environ", "advice"),
    [
        (["openai"], {}, "OPENAI_API_KEY"),
        (["openai"], {"OPENAI_API_KEY": "one\ntwo"}, "one line"),
        (["mine"], {}, "mine=URL"),
        (["mine=ftp://x.invalid"], {}, "http or https"),
        (["http://a.invalid", "http://b.invalid"], {}, "NAME=URL"),
    ],
)
def test_an_upstream_that_cannot_work_is_refused_at_the_start(given, environ, advice):
    with pytest.raises(FormatError, match=advice):
        read_upstreams(given, environ)
