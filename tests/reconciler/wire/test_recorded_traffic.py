"""Real providers' and real harnesses' traffic, checked against accounts that our reader had no part in."""

import gzip
import json
import re
from collections import Counter
from urllib.parse import urlsplit

import pytest
import yaml

from firsthand_reconciler.wire import parse_exchange
from support.captures import capture_exchanges, wire_lines
from support.tools import CORPUS

pytestmark = pytest.mark.corpus

CASSETTES = sorted(CORPUS.glob("public/wire/*/*.yaml"))
CAPTURES = sorted(CORPUS.glob("captures/*/*/wire.jsonl"))
# Every other exchange is complete if its status is 200, and an error if not.
EXCEPTIONS = {
    "pydantic-invalid_response": ["unreadable"],
    "pydantic-openrouter_stream_error": ["error"],
}


def body_of(side):
    if "parsed_body" in side:
        return json.dumps(side["parsed_body"]).encode()
    body = side.get("body") or b""
    body = body["string"] if isinstance(body, dict) else body
    return body if isinstance(body, bytes) else body.encode()


def played(path):
    """Each exchange of a cassette, with its request and reply as plain bytes."""
    for interaction in yaml.load(path.read_bytes(), yaml.CSafeLoader)["interactions"]:
        request, response = interaction["request"], interaction["response"]
        if request["uri"].endswith(".jpg"):  # the test's own download, which no proxy would carry
            continue
        asked, reply = body_of(request), body_of(response)
        zipped = reply.startswith(b"\x1f\x8b")
        exchange = parse_exchange(
            urlsplit(request["uri"]).path,
            asked,
            reply,
            method=request["method"],
            status=response["status"]["code"],
            response_headers={"content-encoding": "gzip"} if zipped else {},
        )
        yield exchange, asked, gzip.decompress(reply) if zipped else reply


def cassette(name):
    (path,) = (path for path in CASSETTES if path.stem == name)
    return [exchange for exchange, _, _ in played(path)]


def spoken(value, key=None):
    """Every string under a key that holds words, found with no knowledge of any API."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in ("tools", "annotations", "groundingMetadata", "search_results", "usage", "caller"):
                yield from spoken(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from spoken(inner, key)
    elif isinstance(value, str) and re.fullmatch(
        "text|content|thinking|reasoning(_content)?|arguments|partial_json|delta|output|input|system",
        key or "",
    ):
        yield value


def assert_nothing_lost(body, items):
    text = body.decode()
    lines = re.findall(r"^(?:data: ?)(\{.*)$", text, re.M)
    documents = [json.loads(line) for line in lines] if lines else [json.loads(text)]
    read = "\0".join(item.text for item in items)
    for words in spoken(documents):
        assert words in read or json.dumps(words, ensure_ascii=False)[1:-1] in read


@pytest.mark.parametrize("path", CASSETTES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_cassette_is_read_with_nothing_lost(path):
    heard = list(played(path))
    expected = EXCEPTIONS.get(path.stem) or ["complete" if x.status == 200 else "error" for x, _, _ in heard]
    assert [exchange.outcome for exchange, _, _ in heard] == expected
    for exchange, asked, reply in heard:
        assert exchange.api != "unknown"
        if exchange.api != "utility":
            assert exchange.model
            assert_nothing_lost(asked, exchange.sent)
        if exchange.api != "utility" and exchange.outcome == "complete":
            assert_nothing_lost(reply, [item for choice in exchange.choices for item in choice.items])


def actions(items):
    return Counter((i.tool, json.dumps(json.loads(i.text or "{}"), sort_keys=True)) for i in items)


def test_each_reply_matches_the_providers_own_client_when_it_resends_it():
    compared = 0
    for path in CASSETTES:
        heard = [exchange for exchange, _, _ in played(path) if exchange.api != "utility"]
        for earlier, later in zip(heard, heard[1:], strict=False):  # noqa: RUF007
            made = [item for item in earlier.reply if item.kind == "tool_input"]
            resent = [item for item in later.sent if item.kind == "tool_input"]
            if made and resent:
                assert actions(made) <= actions(resent), path.name
                compared += 1
            if any(item.kind == "model_text" for item in later.sent):
                for item in earlier.reply:
                    assert item.kind != "model_text" or item in later.sent, path.name
    assert compared >= 15


def test_two_streamed_choices():
    (exchange,) = cassette("otel-chat_completion_multiple_choices_streaming")
    first, second = (choice.items[0].text for choice in exchange.choices)
    assert first != second
    assert first.startswith("I'm unable to provide real-time weather")


@pytest.mark.parametrize(
    "name",
    [
        "pydantic-anthropic_web_fetch_tool_stream",
        "pydantic-groq_model_web_search_tool_stream",
        "pydantic-openai_include_raw_annotations_streaming",
    ],
)
def test_a_providers_own_tool_is_not_the_harnesss_to_run(name):
    kinds = {item.kind for exchange in cassette(name) for item in exchange.reply}
    assert "provider_call" in kinds
    assert "tool_input" not in kinds


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_a_capture_is_read_with_nothing_lost(path):
    for exchange, line in zip(capture_exchanges(path), wire_lines(path), strict=True):
        assert exchange.outcome == ("complete" if line["status"] < 300 else "error")
        assert (exchange.api == "utility") == (line["method"] == "GET")
        if exchange.outcome == "complete":
            reply = line["response_body"]
            reply = re.sub("^", "data: ", reply, flags=re.M) if line["method"] == "WS" else reply
            assert_nothing_lost(line["request_body"].encode(), exchange.sent)
            assert_nothing_lost(reply.encode(), exchange.reply)
