import json

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from firsthand_reconciler.wire import Item, parse_exchange
from firsthand_reconciler.wire.event_stream import read_events
from support.bedrock import chunks, event, message
from support.scripted_model import Call, Reply, chat, messages
from support.streams import question

MODEL = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
PATH = "/model/" + MODEL.replace(":", "%3A").replace("/", "%2F")
CALL = {"toolUseId": "t1", "name": "bash"}
ASKED = json.dumps(
    {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            {"role": "user", "content": [{"text": "hi"}, {"guardContent": {"text": {"text": "guarded"}}}]},
            {"role": "assistant", "content": [{"toolUse": CALL | {"input": {"command": "ls"}}}]},
            {
                "role": "user",
                "content": [
                    {"toolResult": {"toolUseId": "t1", "status": "error", "content": [{"json": {"a": 1}}]}}
                ],
            },
        ],
        "toolConfig": {"tools": [{"toolSpec": {"name": "bash"}}, {"cachePoint": {}}]},
    }
).encode()
SAID = (Item("reasoning", "Hm."), Item("model_text", "Hello ✓"), Item("tool_input", '{"n": 1}', "bash", "t1"))
EVENTS = [
    ("messageStart", {"role": "assistant"}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hm."}}}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"signature": "c2ln"}}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "Hel"}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "lo ✓"}}),
    ("contentBlockStart", {"contentBlockIndex": 2, "start": {"toolUse": CALL}}),
    ("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": '{"n"'}}}),
    ("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": ": 1}"}}}),
    ("messageStop", {"stopReason": "tool_use"}),
]
STREAM = b"".join(event(kind, **fields) for kind, fields in EVENTS)
BLOCKS = [
    {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
    {"text": "Hello ✓"},
    {"toolUse": CALL | {"input": {"n": 1}}},
]
WHOLE = json.dumps(
    {"output": {"message": {"role": "assistant", "content": BLOCKS}}, "stopReason": "tool_use"}
).encode()


def test_a_converse_request():
    exchange = parse_exchange(f"{PATH}/converse", ASKED, None)
    assert (exchange.api, exchange.model, exchange.tools) == ("bedrock-converse", MODEL, ("bash",))
    assert exchange.sent == (
        Item("system_text", "Be brief."),
        Item("user_text", "hi"),
        Item("user_text", "guarded"),
        Item("tool_input", '{"command": "ls"}', "bash", "t1"),
        Item("tool_result", '{"a": 1}', None, "t1", is_error=True),
    )


@pytest.mark.parametrize(
    ("operation", "reply"),
    [
        ("converse", WHOLE),
        ("converse-stream", STREAM),
        ("invoke", WHOLE),
        ("invoke-with-response-stream", chunks(*({kind: fields} for kind, fields in EVENTS))),
    ],
)
def test_a_converse_reply_reads_the_same_in_each_form(operation, reply):
    exchange = parse_exchange(f"{PATH}/{operation}", ASKED, reply)
    assert (exchange.outcome, exchange.stop_reason, exchange.reply) == ("complete", "tool_use", SAID)


def test_novas_own_stream_numbers_each_piece_of_one_text():
    pieces = (
        {"contentBlockDelta": {"contentBlockIndex": n, "delta": {"text": t}}} for n, t in enumerate("ab")
    )
    reply = chunks(
        *pieces, {"messageStop": {"stopReason": "end_turn"}}, {"amazon-bedrock-invocationMetrics": {}}
    )
    assert parse_exchange(f"{PATH}/invoke-with-response-stream", ASKED, reply).reply == (
        Item("model_text", "ab"),
    )


@pytest.mark.parametrize(
    ("api", "speaker", "fields"),
    [
        ("anthropic-messages", messages, {"anthropic_version": "bedrock-2023-05-31"}),
        ("openai-chat", chat, {}),
    ],
)
def test_invoke_speaks_the_models_own_api(api, speaker, fields):
    said = Reply("Hello.", (Call("bash", {"command": "ls"}),)), "1", "m"
    streamed = chunks(*(each for each in speaker.stream(*said) if isinstance(each, dict)))
    for operation, reply in (
        ("invoke", json.dumps(speaker.whole(*said)).encode()),
        ("invoke-with-response-stream", streamed),
    ):
        exchange = parse_exchange(f"{PATH}/{operation}", question(**fields), reply)
        assert (exchange.api, exchange.outcome) == (api, "complete")
        assert (exchange.reply[0].text, json.loads(exchange.reply[1].text)) == ("Hello.", {"command": "ls"})


@pytest.mark.parametrize(
    ("model", "reply", "api"),
    [
        ("meta.llama3-70b", b'{"generation": "Hello."}', "unknown"),
        ("amazon.titan-embed-text-v2:0", b'{"embedding": [0.5]}', "utility"),
        ("amazon.titan-embed-text-v2:0", WHOLE, "unknown"),
    ],
)
def test_other_models_behind_invoke(model, reply, api):
    assert parse_exchange(f"/model/{model}/invoke", b'{"prompt": "hi"}', reply).api == api


def test_errors_are_named():
    throttled = message(
        {":message-type": "exception", ":exception-type": "throttlingException"}, b'{"message": "Slow"}'
    )
    midway = parse_exchange(
        f"{PATH}/converse-stream", ASKED, event("messageStart", role="assistant") + throttled
    )
    refused = parse_exchange(f"{PATH}/converse", ASKED, b'{"message": "No such model"}', status=400)
    assert (midway.outcome, "throttlingException" in midway.problem) == ("error", True)
    assert (refused.outcome, refused.problem) == ("error", "status 400: No such model")


@given(st.integers(0, len(STREAM) - 1))
def test_a_stream_cut_anywhere_is_cut_and_keeps_what_came(length):
    exchange = parse_exchange(f"{PATH}/converse-stream", ASKED, STREAM[:length], ended="upstream_cut")
    assert exchange.outcome == "cut"
    assert all(
        whole.text.startswith(item.text.removesuffix("{}"))
        for item, whole in zip(exchange.reply, SAID, strict=False)
    )


@given(st.integers(0, len(STREAM) - 1), st.integers(1, 255))
def test_a_damaged_stream_is_never_complete(position, flip):
    damaged = STREAM[:position] + bytes([STREAM[position] ^ flip]) + STREAM[position + 1 :]
    assert parse_exchange(f"{PATH}/converse-stream", ASKED, damaged).outcome == "unreadable"


_TYPED = st.sampled_from(
    [
        b"\0",
        b"\1",
        b"\2a",
        b"\3ab",
        b"\4abcd",
        b"\5" + bytes(8),
        b"\6\0\2\xff\0",
        b"\10" + bytes(8),
        b"\11" + bytes(16),
    ]
)


@given(
    st.lists(st.tuples(st.dictionaries(st.text("abc", min_size=1), _TYPED | st.text(max_size=9)), st.text()))
)
def test_the_framing_agrees_with_amazons_library(parts):
    data = b"".join(
        message(more | {":event-type": "e"}, json.dumps({"t": text}).encode()) for more, text in parts
    )
    theirs = EventStreamBuffer()
    theirs.add_data(data)
    assert read_events(data) == (
        [{each.headers[":event-type"]: json.loads(each.payload)} for each in theirs],
        b"",
    )
