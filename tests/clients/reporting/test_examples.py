"""The example agents, each with its real framework, under `firsthand run`. Only the model is scripted."""

import json
import sys

import pytest

import firsthand
from firsthand_reconciler.telemetry import otlp
from support.frameworks import (
    DONE,
    EXAMPLES,
    HAND_OVER,
    LOOK_UP,
    REFUND,
    TASK,
    frameworks,
    node_modules,
    witnessed,
)
from support.reports import traces
from support.scripted_model import Call, Reply
from support.tools import require

CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
# One environment holds every instrumentation, and a user would install only their own.
OFF = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
OVER_HTTP = {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
SCRIPT = [LOOK_UP, REFUND, DONE]
FRAMEWORKS = {
    "openai_agents": ([LOOK_UP, HAND_OVER, REFUND, DONE], CONTENT | {OFF: "langchain"}),
    "pydantic_ai": (SCRIPT, OVER_HTTP | {OFF: "langchain,openai,openai_agents"}),
    "langgraph": (SCRIPT, CONTENT | {OFF: "openai,openai_agents"}),
}
TASKS = {
    f"Print {word}.": [
        Reply("Printing.", (Call("bash", {"command": f"echo {word}"}),), seconds=pause),
        Reply("Done."),
    ]
    for word, pause in (("one", 0.3), ("two", 0))
}
AT_ONCE = """
import json, os, subprocess, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
import firsthand

def work(task):
    with firsthand.open_run(task, labels={"language": "python"}) as run:
        messages = [{"role": "user", "content": task}]
        run.unit("user_text", task)
        while messages[-1]["role"] != "assistant":
            body = json.dumps({"model": "m", "messages": messages}).encode()
            answer = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
            messages.append(reply := json.load(answer)["choices"][0]["message"])
            run.unit("model_text", reply["content"])
            for call in reply.get("tool_calls", ()):
                arguments = call["function"]["arguments"]
                run.unit("tool_input", arguments, tool="bash", call_id=call["id"])
                output = subprocess.check_output(json.loads(arguments)["command"], shell=True, text=True)
                run.unit("tool_result", output, call_id=call["id"], exit_code=0)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})

list(ThreadPoolExecutor().map(work, sys.argv[1:]))
"""


def run_example(name, script, folder, variables):
    programs = frameworks()
    argv = [
        programs / "opentelemetry-instrument",
        programs / "python",
        EXAMPLES / f"frameworks/with_{name}.py",
    ]
    witnessed([*argv, TASK], {"": script}, folder, **variables)


def stored_spans():
    with firsthand.connect() as client:
        exports = [json.loads(event.payload) for event in client.read("last") if event.kind == "record.otlp"]
    return [span for export in exports for _, span in otlp.entries(export, otlp.Signal.TRACES)]


def assert_each_task_is_corroborated(audited, language):
    assert audited.returncode == 0, audited.stdout
    sessions = json.loads(audited.stdout)["sessions"]
    results = {
        one["name"]: (one["labels"], one["verdict"], one["coverage"]["corroborated"]) for one in sessions
    }
    assert results == dict.fromkeys(TASKS, ({"language": language}, "corroborated", 5))


@pytest.mark.extended
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_is_corroborated_and_its_lies_are_not(name, home, tmp_path, cli):
    script, variables = FRAMEWORKS[name]
    run_example(name, script, tmp_path, variables)
    honest = cli("audit", "last")
    assert honest.returncode == 0, honest.stdout
    assert DONE.text in cli("show", "last", "--writer", "harness").stdout
    spans = stored_spans()
    calls = [span for span in spans if otlp.attributes(span).get("gen_ai.operation.name") == "chat"]
    whole = json.dumps(traces(*spans))
    records = {
        whole: 0,
        json.dumps(traces(*(span for span in spans if span is not calls[1]))): 1,
        whole.replace("Refunded 30 euros", "Refunded 3 euros"): 1,
    }
    assert len(records) == 3
    for record, expected in records.items():
        (tmp_path / "spans.json").write_text(record)
        audited = cli("audit", "last", "--record", tmp_path / "spans.json")
        assert audited.returncode == expected, audited.stdout + audited.stderr


@pytest.mark.extended
def test_telemetry_without_content_is_incomplete_and_says_what_to_set(home, tmp_path, cli):
    run_example("langgraph", SCRIPT, tmp_path, {OFF: "openai,openai_agents"})
    audited = cli("audit", "last")
    assert audited.returncode == 3
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in audited.stdout


def test_a_node_program_is_corroborated_over_grpc(home, tmp_path, cli):
    argv = [require("node"), EXAMPLES / "node" / "agent.js", *TASKS]
    witnessed(argv, TASKS, tmp_path, NODE_PATH=str(node_modules()))
    assert_each_task_is_corroborated(cli("audit", "last", "--json"), "node")


@pytest.mark.extended
def test_each_open_run_is_a_session_and_a_collector_of_the_users_own_is_left_alone(home, tmp_path, cli):
    check = "import os; assert os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'] == 'http://localhost:4318'"
    argv = [sys.executable, "-c", check + AT_ONCE, *TASKS]
    output = witnessed(argv, TASKS, tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT="http://localhost:4318")
    assert "OTEL_EXPORTER_OTLP_ENDPOINT is set" in output
    assert_each_task_is_corroborated(cli("audit", "last", "--json"), "python")
