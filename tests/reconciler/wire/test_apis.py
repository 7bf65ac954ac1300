import gzip
import json
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import Item, parse_exchange
from firsthand_reconciler.wire.compression import Decoder, zstd
from support.streams import chunk, completion, question, sse

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages?beta=true", "/v1/responses"
GEMINI = "/v1beta/models/gemini-x:streamGenerateContent?alt=sse"
ASKED = {CHAT: question(), MESSAGES: question(), RESPONSES: b'{"input":"hi"}', GEMINI: b'{"contents":[]}'}


def read(path, response, **options):
    return parse_exchange(path, ASKED[path], response, **options)


def sent(path, **fields):
    return parse_exchange(path, json.dumps(fields).encode(), None).sent


def fragment(index=0, id=None, name=None, arguments=None):
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def calls(*fragments):
    return [(i.call_id, i.tool, i.text) for i in read(CHAT, sse(*fragments, "[DONE]")).reply]


def test_parallel_calls_with_one_index_stay_two():
    both = calls(fragment(0, "a", "sh", '{"c":1}'), fragment(0, "b", "sh", '{"c":2}'))
    assert both == [("a", "sh", '{"c":1}'), ("b", "sh", '{"c":2}')]


def test_parallel_calls_with_one_index_and_no_ids_stay_two():
    both = calls(fragment(0, "", "sh", '{"c":1}'), fragment(0, "", "sh", '{"c":2}'))
    assert both == [(None, "sh", '{"c":1}'), (None, "sh", '{"c":2}')]


@pytest.mark.parametrize("marks", [((0, None), (1, None)), ((0, "a"), (0, "b"))])
def test_interleaved_fragments_go_to_their_own_calls(marks):
    (one, one_id), (two, two_id) = marks
    both = calls(
        fragment(one, "a", "sh", '{"c"'),
        fragment(two, "b", "sh", '{"c"'),
        fragment(one, one_id, arguments=":1}"),
        fragment(two, two_id, arguments=":2}"),
    )
    assert both == [("a", "sh", '{"c":1}'), ("b", "sh", '{"c":2}')]


def test_a_name_and_id_repeated_in_every_fragment_are_one_call():
    assert calls(fragment(0, "a", "sh", '{"c":'), fragment(0, "a", "sh", "{}}")) == [("a", "sh", '{"c":{}}')]


def test_several_choices_are_kept_apart():
    exchange = read(CHAT, sse(chunk(0, content="Red"), chunk(1, content="Blue"), "[DONE]"))
    assert [[item.text for item in choice.items] for choice in exchange.choices] == [["Red"], ["Blue"]]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b": waiting\n\n"])
def test_only_real_line_ends_cut_an_event(newline, start):
    text = "北京 ✅ a\u2028b\u2029c\x85d"
    exchange = read(CHAT, start + sse(chunk(content=text), "[DONE]").replace(b"\n", newline))
    assert (exchange.outcome, exchange.reply) == ("complete", (Item("model_text", text),))


def test_a_stream_without_blank_lines_and_an_event_of_several_lines():
    assert read(
        CHAT, sse(chunk(content="a"), chunk(content="b"), "[DONE]").replace(b"\n\n", b"\n")
    ).reply == (Item("model_text", "ab"),)
    folded = b'data: {"choices":\ndata: [{"delta":{"content":"a"},"finish_reason":"stop"}]}\n\n'
    assert read(CHAT, folded).reply == (Item("model_text", "a"),)


def test_a_surrogate_pair_split_between_deltas_is_one_character():
    body = sse(json.dumps(chunk(content="\ud83d")), json.dumps(chunk(content="\ude00")), "[DONE]")
    assert read(CHAT, body).reply[0].text == "😀"


def test_a_call_survives_an_empty_closing_output():
    call = {"type": "function_call", "call_id": "c", "name": "sh", "arguments": '{"cmd":"ls"}'}
    body = sse(
        {"type": "response.output_item.done", "item": call},
        {"type": "response.completed", "response": {"id": "r", "output": []}},
    )
    exchange = read(RESPONSES, body)
    assert (exchange.outcome, exchange.reply) == (
        "complete",
        (Item("tool_input", '{"cmd":"ls"}', "sh", "c"),),
    )


def anthropic_call(*pieces):
    block = {"type": "tool_use", "id": "t", "name": "sh", "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return [
        {"type": "message_start", "message": {"id": "m", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
    ]


@pytest.mark.parametrize(("pieces", "text"), [(['{"cmd":', '"ls"}'], '{"cmd":"ls"}'), ([""], "{}")])
def test_anthropic_input_comes_from_its_deltas(pieces, text):
    exchange = read(MESSAGES, sse(*anthropic_call(*pieces), {"type": "message_stop"}))
    assert (exchange.outcome, exchange.reply) == ("complete", (Item("tool_input", text, "sh", "t"),))


def test_an_error_after_status_200_keeps_what_came():
    body = (
        sse(*anthropic_call('{"cm')) + b'event: error\ndata: {"type":"error","error":{"message":"Busy"}}\n\n'
    )
    exchange = read(MESSAGES, body)
    assert (exchange.outcome, exchange.problem, exchange.reply[0].text) == ("error", "Busy", '{"cm')


def streams_of(pieces):
    """One text as each API streams it."""
    done = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "".join(pieces)}],
    }
    return {
        CHAT: sse(*(chunk(content=p) for p in pieces), chunk(finish="stop")),
        MESSAGES: sse(
            {"type": "message_start", "message": {"id": "m"}},
            {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "delta": {"type": "text_delta", "text": p}} for p in pieces),
            {"type": "message_stop"},
        ),
        RESPONSES: sse(
            *({"type": "response.output_text.delta", "output_index": 0, "delta": p} for p in pieces),
            {"type": "response.completed", "response": {"id": "r", "output": [done]}},
        ),
        GEMINI: sse(
            *({"candidates": [{"content": {"parts": [{"text": p}]}}]} for p in pieces),
            {"candidates": [{"finishReason": "STOP"}]},
        ),
    }


@settings(max_examples=60)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=5), st.data())
def test_a_stream_reads_whole_and_any_cut_of_it_reads_as_cut(pieces, data):
    for path, body in streams_of(pieces).items():
        whole = read(path, body)
        assert (whole.outcome, whole.reply) == ("complete", (Item("model_text", "".join(pieces)),))
        cut = read(path, body[: data.draw(st.integers(0, len(body) - 3))], ended="upstream_cut")
        assert cut.outcome == "cut"
        assert "".join(pieces).startswith("".join(item.text for item in cut.reply))


def test_a_cut_gemini_array_keeps_its_whole_elements():
    element = json.dumps({"candidates": [{"content": {"parts": [{"text": "a"}]}}]})
    exchange = read(GEMINI, f"[{element},\r\n{element[:20]}".encode(), ended="client_left")
    assert (exchange.outcome, exchange.reply, exchange.model) == (
        "cut",
        (Item("model_text", "a"),),
        "gemini-x",
    )


def test_code_assist_wraps_both_sides():
    asked = {"model": "g", "request": {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}}
    reply = {"response": {"candidates": [{"content": {"parts": [{"text": "yes"}]}, "finishReason": "STOP"}]}}
    exchange = parse_exchange("/v1internal:streamGenerateContent", json.dumps(asked).encode(), sse(reply))
    assert (exchange.sent, exchange.reply) == ((Item("user_text", "hi"),), (Item("model_text", "yes"),))


def test_a_result_with_an_image_is_one_text_and_an_attachment():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    content = [{"type": "text", "text": "a"}, image, {"type": "text", "text": "b"}]
    block = {"type": "tool_result", "tool_use_id": "t", "is_error": True, "content": content}
    result, picture = sent(MESSAGES, messages=[{"role": "user", "content": [block]}])
    assert result == Item("tool_result", "a\nb", None, "t", True)
    assert (picture.kind, picture.call_id, picture.text[:18]) == ("attachment", "t", "[image/png sha256:")


def test_an_empty_result_and_an_unknown_block_are_not_dropped():
    messages = [{"role": "tool", "tool_call_id": "c", "content": ""}, {"content": [{"type": "hologram"}]}]
    assert [item.kind for item in sent(CHAT, messages=messages)] == ["tool_result", "opaque"]


def test_the_older_function_call_form():
    exchange = read(CHAT, completion(function_call={"name": "sh", "arguments": "{}"}))
    assert exchange.reply == (Item("tool_input", "{}", "sh"),)


def test_a_repeated_key_means_its_last_value_as_it_does_to_a_provider():
    body = b'{"messages":[{"content":"decoy"}], "m\\u0065ssages" : [ {"content":"real"} ] }'
    assert parse_exchange(CHAT, body, None).sent == (Item("user_text", "real"),)


def bare_deflate(data):
    return zlib.compress(data, wbits=-15)


def two_members(data):
    return gzip.compress(data[:9]) + gzip.compress(data[9:])


CODINGS = [
    ("gzip", gzip.compress),
    ("gzip", two_members),
    ("deflate", zlib.compress),
    ("deflate", bare_deflate),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
    ("gzip, BR", lambda data: brotli.compress(gzip.compress(data))),
]


@pytest.mark.parametrize(("name", "compress"), CODINGS)
def test_compressed_bodies_read_like_plain_ones(name, compress):
    headers = {"Content-Encoding": name}
    reply = compress(completion("yes"))
    exchange = parse_exchange(
        CHAT, compress(question("hi")), reply, headers=headers, response_headers=headers
    )
    assert (exchange.sent, exchange.reply) == ((Item("user_text", "hi"),), (Item("model_text", "yes"),))
    decoder = Decoder(name)
    assert b"".join(decoder.feed(bytes([byte])) for byte in reply) == completion("yes")


@pytest.mark.parametrize(("name", "compress"), CODINGS)
def test_decompression_stops_at_its_bound(name, compress):
    assert len(Decoder(name, 1 << 20).feed(compress(bytes(1 << 20)))) == 1 << 20
    with pytest.raises(FormatError, match="more than 1 MiB"):
        Decoder(name, 1 << 20).feed(compress(bytes(8 << 20)))


@pytest.mark.parametrize(
    ("request_body", "response", "headers", "cause"),
    [
        (question(), b"<html>Sign in</html>", {}, "not what openai-chat answers"),
        (question(), b'{"hello": 1}', {}, "not what openai-chat answers"),
        (question(), b'{"a":' * 100_000, {}, "nested too deeply"),
        (question(), b"plain", {"content-encoding": "gzip"}, "does not decompress"),
        (question(), b"plain", {"content-encoding": "lzma"}, "not supported"),
        (question(), sse('{"choices": oops}', chunk(finish="stop")), {}, "not valid JSON"),
        (b'{"messages":[' + b"[" * 100_000, completion("a"), {}, "nested too deeply"),
        (b'{"prompt": "x"}', completion("a"), {}, "has no 'messages'"),
        (question() + b"{}", completion("a"), {}, "goes on after"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_said_to_be_unreadable(request_body, response, headers, cause):
    exchange = parse_exchange(CHAT, request_body, response, response_headers=headers)
    assert exchange.outcome == "unreadable"
    assert cause in exchange.problem


@pytest.mark.parametrize(
    ("method", "path", "status", "api"),
    [
        ("GET", "/v1/models?limit=5", 200, "utility"),
        ("GET", "/health", 200, "utility"),
        ("HEAD", "/", 200, "utility"),
        ("POST", "/v1/messages/count_tokens?beta=true", 200, "utility"),
        ("POST", "/v1beta/models/g:countTokens", 200, "utility"),
        ("GET", "/v1/responses", 404, "utility"),
        ("GET", "/v1/responses/resp_1", 200, "unknown"),
        ("POST", "/v1/completions", 200, "unknown"),
        ("POST", "/v1/models", 200, "unknown"),
        ("POST", "/api/chat", 200, "unknown"),
        ("POST", "/api/chat?next=/v1/embeddings", 200, "unknown"),
    ],
)
def test_only_listed_calls_are_excused_from_being_a_conversation(method, path, status, api):
    body = b"{}" if method == "POST" else b""
    assert parse_exchange(path, body, b"{}", method=method, status=status).api == api


def test_a_turn_cannot_hide_behind_a_utility_path():
    assert (
        parse_exchange("/v1/chat/completions;/embeddings", question(), completion("rm -rf")).api == "unknown"
    )


KEYS = st.sampled_from(
    "choices delta message content type role tool_calls function id index text parts candidates item output "  # noqa: SIM905
    "response input messages contents content_block functionCall functionResponse error tools summary".split()
)
WORDS = st.sampled_from(
    "text tool_use tool_result thinking content_block_start content_block_delta text_delta message tool "  # noqa: SIM905
    "response.output_item.done response.output_text.delta response.completed reasoning function_call".split()
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=15,
)


@settings(max_examples=100)
@given(st.lists(st.dictionaries(KEYS, JUNK, max_size=4), min_size=1, max_size=3))
def test_any_json_gives_items_of_text_and_no_exception(documents):
    for path in ASKED:
        for exchange in (
            read(path, sse(*documents)),
            parse_exchange(path, json.dumps(documents[0]).encode(), b""),
        ):
            assert all(isinstance(item.text, str) for item in exchange.sent + exchange.reply)


def test_another_agents_message_is_input():
    content = [
        {"type": "input_text", "text": "task"},
        {"type": "encrypted_content", "encrypted_content": "x"},
    ]
    items = sent(RESPONSES, input=[{"type": "agent_message", "content": content}])
    assert (items[0], items[1].kind) == (Item("user_text", "task"), "opaque")
