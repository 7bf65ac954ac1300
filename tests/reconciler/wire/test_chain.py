import json

import pytest

from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.wire import exchanges
from firsthand_reconciler.wire.headers import (
    FRAME,
    REQUEST,
    RESPONSE,
    frame_header,
    request_header,
    response_header,
)
from support.captures import ListChain, append_exchange
from support.streams import completion, question

CHAT = "/v1/chat/completions"


@pytest.fixture
def chain():
    chain = ListChain()
    chain.bodies = BodyWriter(chain)
    return chain


def ask(chain, body, path=CHAT, method="POST"):
    return chain.bodies.append(REQUEST, request_header(method, path, {}), body)


def answer(chain, request, body, status=200, **options):
    return chain.bodies.append(RESPONSE, response_header(request, status, {}, **options), body)


def test_overlapping_exchanges_are_paired_and_come_in_request_order(chain):
    slow, lost, quick = (ask(chain, question(text)) for text in ("slow", "lost", "quick"))
    answer(chain, slow, completion("one")[:20], ended=None)
    answer(chain, quick, completion("two"))
    last = answer(chain, slow, completion("one")[20:])
    first, second, third = exchanges(chain.events)
    assert (first.reply[0].text, first.request_seq, first.response_seq) == ("one", slow, last)
    assert (second.outcome, second.request_seq, second.sent[0].text) == ("unanswered", lost, "lost")
    assert third.reply[0].text == "two"


def test_an_exchange_is_yielded_before_later_events_are_read(chain):
    for _ in range(2):
        append_exchange(chain.bodies, CHAT, question(), completion("a"))
    events = iter(chain.events)
    next(exchanges(events))
    assert len(list(events)) == 2


def test_resent_messages_are_parsed_once_and_a_changed_one_is_noticed(chain):
    for texts in (["a", "b"], ["a", "b", "c"], ["a", "B", "c"]):
        body = json.dumps({"messages": [{"role": "user", "content": text} for text in texts]}).encode()
        append_exchange(chain.bodies, CHAT, body, completion("x"))
    first, second, third = exchanges(chain.events)
    assert first.request[1] is second.request[1]
    assert third.request[2] is second.request[2]
    assert [item.text for item in third.sent] == ["a", "B", "c"]


@pytest.mark.parametrize("payload", [None, b"not an envelope"])
def test_a_lost_payload_is_unreadable_and_the_rest_is_still_read(chain, payload):
    append_exchange(chain.bodies, CHAT, question(), completion("a"))
    chain.events[1] = chain.events[1]._replace(payload=payload)
    append_exchange(BodyWriter(chain), CHAT, question(), completion("b"))
    assert [x.outcome for x in exchanges(chain.events)] == ["unanswered", "unreadable", "complete"]


def test_a_header_of_a_later_version_is_not_guessed_at(chain):
    chain.bodies.append(REQUEST, request_header("POST", CHAT, {}) | {"version": 2}, question())
    (exchange,) = exchanges(chain.events)
    assert "newer version" in exchange.problem


def open_socket(chain, path):
    socket = ask(chain, b"", path, "GET")
    answer(chain, socket, b"", 101, ended=None)
    return lambda sender, **frame: chain.bodies.append(
        FRAME, frame_header(socket, sender), json.dumps(frame, indent=1).encode()
    )


def test_each_turn_on_a_websocket_is_an_exchange(chain):
    send = open_socket(chain, "/v1/responses")
    send("harness", type="response.create", input="one")
    send("provider", type="response.output_text.delta", delta="yes")
    send("provider", type="response.completed", response={"id": "r1", "output": []})
    send("provider", type="codex.rate_limits")
    send("harness", type="response.create", input="two", previous_response_id="r1")
    send("provider", type="response.output_text.delta", delta="n")
    first, second = exchanges(chain.events)
    assert (first.outcome, first.response_id, first.reply[0].text) == ("complete", "r1", "yes")
    assert (second.outcome, second.previous_response_id, second.reply[0].text) == ("cut", "r1", "n")


@pytest.mark.parametrize("senders", [["harness", "provider", "harness"], ["provider"]])
def test_a_websocket_in_another_protocol_is_unknown(chain, senders):
    send = open_socket(chain, "/v1/realtime")
    for sender in senders:
        send(sender, type="speech")
    assert [exchange.api for exchange in exchanges(chain.events)] == ["unknown"]
