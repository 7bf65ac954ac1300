"""A background response is one exchange, however many calls its reply takes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.wire import exchanges, parse_exchange
from firsthand_reconciler.wire.headers import REQUEST, RESPONSE, request_header, response_header
from support.captures import ListChain
from support.scripted_model import Call, Reply, responses
from support.streams import sse

SAID = Reply("Hello, and a few more words.", (Call("bash", {"command": "ls"}),)), "1", "m"
DONE = responses.whole(*SAID)
EVENTS = [event | {"sequence_number": n} for n, event in enumerate(responses.stream(*SAID))]
ASKED = json.dumps({"model": "m", "input": "hi", "background": True}).encode()
STORED = f"/v1/responses/{DONE['id']}"


def state(status, output=()):
    return json.dumps(DONE | {"status": status, "output": list(output)}).encode()


COMPLETED = state("completed", DONE["output"])
REPLY = parse_exchange("/v1/responses", ASKED, COMPLETED).reply


class Calls:
    def __init__(self):
        self.chain = ListChain()
        self.bodies = BodyWriter(self.chain)

    def ask(self, method="POST", path="/v1/responses", body=ASKED):
        return self.bodies.append(REQUEST, request_header(method, path, {}), body)

    def answer(self, request, body, status=200, **options):
        return self.bodies.append(RESPONSE, response_header(request, status, {}, **options), body)

    def fetch(self, body, status=200, query="", **options):
        return self.answer(self.ask("GET", STORED + query, b""), body, status, **options)

    def read(self):
        """The exchanges that the checks look at."""
        return [exchange for exchange in exchanges(self.chain.events) if exchange.api != "utility"]


@pytest.fixture
def calls():
    return Calls()


def test_polls_complete_the_exchange_that_asked(calls):
    calls.answer(calls.ask(), state("queued"))
    calls.fetch(state("in_progress", DONE["output"][:1]))
    calls.fetch(b'{"error": {"message": "Later."}}', 429)
    last = calls.fetch(COMPLETED)
    calls.fetch(COMPLETED)
    (exchange,) = calls.read()
    assert (exchange.outcome, exchange.reply, exchange.response_seq) == ("complete", REPLY, last)
    assert (exchange.sent[0].text, exchange.problem, len(REPLY)) == ("hi", None, 2)
    assert exchange.accounting == parse_exchange("/v1/responses", ASKED, COMPLETED).accounting


@given(st.integers(1, len(EVENTS) - 1), st.integers(0, 3), st.booleans())
def test_a_stream_is_resumed_from_anywhere(cut, overlap, noticed_late):
    calls, resumed = Calls(), max(cut - overlap, 0)
    asking = calls.ask()
    calls.answer(asking, sse(*EVENTS[:cut]), ended=None if noticed_late else "client_left")
    calls.fetch(
        sse(*EVENTS[resumed:-1]), query=f"?stream=true&starting_after={resumed - 1}", ended="upstream_cut"
    )
    if noticed_late:
        calls.answer(asking, b"", ended="client_left")
    assert [(exchange.outcome, exchange.reply) for exchange in calls.read()] == [("cut", REPLY)]
    calls.fetch(sse(EVENTS[-1]), query="?stream=true")
    assert [(exchange.outcome, exchange.reply) for exchange in calls.read()] == [("complete", REPLY)]


def test_a_broken_stream_may_be_finished_by_a_poll(calls):
    calls.answer(calls.ask(), sse(*EVENTS[:4]), ended="upstream_cut")
    calls.fetch(COMPLETED)
    assert [(exchange.outcome, exchange.reply) for exchange in calls.read()] == [("complete", REPLY)]


def test_a_response_that_is_cancelled_fails_or_is_left(calls):
    calls.answer(calls.ask(), state("queued"))
    assert "not fetched to its end" in calls.read()[0].problem
    calls.answer(calls.ask("POST", f"{STORED}/cancel", b""), state("cancelled", DONE["output"][:1]))
    (exchange,) = calls.read()
    assert (exchange.outcome, exchange.reply, "cancelled" in exchange.problem) == ("cut", REPLY[:1], True)
    failing = Calls()
    failing.answer(failing.ask(), state("queued"))
    failing.fetch(state("failed"))
    assert [exchange.outcome for exchange in failing.read()] == ["error"]


@pytest.mark.parametrize("asked_here", [False, True])
def test_a_fetched_reply_that_no_witnessed_request_got_is_not_passed_over(calls, asked_here):
    if asked_here:
        calls.answer(calls.ask(), COMPLETED.replace(b"Hello", b"Other"))
    calls.fetch(COMPLETED)
    fetched = calls.read()[-1]
    assert (fetched.api, "no witnessed request" in fetched.problem) == ("unknown", True)
