"""A service with one tracer provider, whose tasks at once are each a run at the gateway."""

import asyncio
import json

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider

import firsthand
from support.gateways import send


def ask(tracer, base_url, tag, lie=lambda text: text):
    messages = [{"role": "user", "content": f"Please check {tag}."}]
    with tracer.start_as_current_span("chat") as span:
        _, answer = send(f"{base_url}/chat/completions", {"model": "m", "messages": messages})
        reply = json.loads(answer)["choices"][0]["message"]
        span.set_attribute("gen_ai.operation.name", "chat")
        span.set_attribute("gen_ai.input.messages", json.dumps(messages))
        span.set_attribute("gen_ai.output.messages", lie(json.dumps([reply])))
    return span


async def test_each_run_gets_its_own_spans_and_one_that_lies_is_contradicted(site, gateway):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(firsthand.span_processor())
    tracer = provider.get_tracer("service")

    async def task(tag, *lie):
        with tracer.start_as_current_span("a request that outlives its run"):
            async with firsthand.open_async_run(tag) as run:
                await asyncio.to_thread(ask, tracer, run.base_url, tag, *lie)
        return run.id

    runs = await asyncio.gather(
        task("task-a"), task("task-b"), task("task-c", lambda text: text.replace("Looking", "Laughing"))
    )
    verdicts = [report.audit.verdict for report in site.audits(*runs)]
    assert verdicts == ["corroborated", "corroborated", "contradicted"]


def test_malformed_telemetry_is_refused_and_spoils_no_run(site, gateway):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("service")
    headers = {"Content-Type": "application/x-protobuf"}
    with firsthand.open_run() as clumsy, firsthand.open_run() as other:
        status, answer = send(f"{clumsy.base_url}/v1/traces", b"\xff" * 100, headers=headers)
        assert (status, b"not a protobuf export" in answer) == (400, True)
        for run in (clumsy, other):
            export = encode_spans([ask(tracer, run.base_url, "task-d")]).SerializeToString()
            assert send(f"{run.base_url}/v1/traces", export, headers=headers)[0] == 200
    assert [report.audit.verdict for report in site.audits(clumsy.id, other.id)] == ["corroborated"] * 2
