"""Small made-up runs: a conversation, the traffic that it makes, and its record in each harness's format."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    id: str
    arguments: dict
    tool: str = "bash"


@dataclass(frozen=True)
class Say:
    """A message. `role` is system, user, assistant or tool; `more` goes into the record's entry."""

    role: str
    text: str
    calls: tuple = ()
    call_id: str | None = None
    reasoning: str | None = None
    more: dict = field(default_factory=dict)


def system(text="You fix tests."):
    return Say("system", text)


def user(text="Fix the test.", **more):
    return Say("user", text, more=more)


def model(text, *calls, reasoning=None, **more):
    return Say("assistant", text, calls, reasoning=reasoning, more=more)


def shell(call_id, command):
    return Call(call_id, {"command": command})


def result(call_id, text, **more):
    return Say("tool", text, call_id=call_id, more=more)


def ran(code, output):
    return json.dumps({"returncode": code, "output": output})


TALK = (
    system(),
    user(),
    model("Testing.", shell("c1", "pytest")),
    result("c1", ran(1, "1 failed")),
    model("Fixing.", shell("c2", "sed -i s/-/+/ calc.py")),
    result("c2", ran(0, "")),
    model("Testing.", shell("c3", "pytest")),
    result("c3", ran(0, "1 passed")),
    model("Done."),
)


def changed(talk, index, *instead):
    """The conversation with one message taken out, and these put in its place."""
    return (*talk[:index], *instead, *talk[index + 1 :])


def chat(say):
    message = {"role": say.role, "content": say.text}
    if say.calls:
        message["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.tool, "arguments": json.dumps(c.arguments)},
            }
            for c in say.calls
        ]
    optional = {"tool_call_id": say.call_id, "reasoning_content": say.reasoning}
    return message | {key: value for key, value in optional.items() if value}


def exchange(history, *replies, tools=("bash",), headers=(), **line):
    """A line as in a capture's wire.jsonl."""
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    choices = [
        {"index": i, "message": chat(reply), "finish_reason": "stop"} for i, reply in enumerate(replies)
    ]
    return {
        "method": "POST",
        "path": "/v1/chat/completions",
        "request_headers": dict(headers),
        "request_body": json.dumps({"model": "m", "messages": list(map(chat, history)), "tools": offered}),
        "status": 200,
        "response_content_type": "application/json",
        "response_body": json.dumps({"choices": choices}),
        "aborted": False,
    } | line


def cut_exchange(history, reply):
    delta = chat(reply)
    delta["tool_calls"] = [call | {"index": i} for i, call in enumerate(delta.get("tool_calls", ()))]
    stream = f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n"
    return exchange(history, response_body=stream, response_content_type="text/event-stream", aborted=True)


def wire(talk, start=0, **more):
    """An exchange for each of the model's messages, from this index on."""
    return [
        exchange(talk[:i], say, **more)
        for i, say in enumerate(talk)
        if i >= start and say.role == "assistant"
    ]


def mini(talk):
    return {"messages": [chat(say) | say.more for say in talk], "trajectory_format": "mini-swe-agent-1.1"}


def atif(talk):
    steps = []
    for say in talk:
        if say.role == "tool":
            results = steps[-1].setdefault("observation", {"results": []})["results"]
            results.append({"source_call_id": say.call_id, "content": say.text} | say.more)
            continue
        calls = [{"tool_call_id": c.id, "function_name": c.tool, "arguments": c.arguments} for c in say.calls]
        source = "agent" if say.role == "assistant" else say.role
        step = {
            "source": source,
            "message": say.text,
            "tool_calls": calls,
            "reasoning_content": say.reasoning,
        }
        steps.append(step | say.more)
    return {"schema_version": "ATIF-v1.6", "steps": steps}


def _blocks(say):
    if say.role == "tool":
        return [{"type": "tool_result", "tool_use_id": say.call_id, "content": say.text}]
    thinking = [{"type": "thinking", "thinking": say.reasoning}] if say.reasoning else []
    calls = [{"type": "tool_use", "id": c.id, "name": c.tool, "input": c.arguments} for c in say.calls]
    return [*thinking, {"type": "text", "text": say.text}, *calls]


def _message(say):
    return {"role": "assistant" if say.role == "assistant" else "user", "content": _blocks(say)}


def json_lines(name, lines):
    return {name: "".join(json.dumps(line) + "\n" for line in lines).encode()}


def claude_code(talk, session="s1", **fields):
    """A dictionary among the messages is a line of its own."""
    lines = (
        say if isinstance(say, dict) else {"type": _message(say)["role"], "message": _message(say)} | say.more
        for say in talk
        if isinstance(say, dict) or say.role != "system"
    )
    name = f"{session}/subagents/{fields['agentId']}.jsonl" if "agentId" in fields else f"{session}.jsonl"
    return json_lines(name, ({"sessionId": session, "cwd": "/src"} | fields | line for line in lines))


def cline(talk):
    messages = [_message(say) | say.more for say in talk if say.role != "system"]
    return {"version": 1, "sessionId": "s1", "system_prompt": talk[0].text, "messages": messages}


def _responses_items(say):
    if say.role == "tool":
        return [{"type": "function_call_output", "call_id": say.call_id, "output": say.text}]
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.tool, "arguments": json.dumps(c.arguments)}
        for c in say.calls
    ]
    return [
        {"type": "message", "role": say.role, "content": [{"type": "input_text", "text": say.text}]},
        *calls,
    ]


def codex(talk, session="s1"):
    lines = [
        {"type": "session_meta", "payload": {"id": session, "base_instructions": {"text": talk[0].text}}}
    ]
    for say in talk[1:]:
        items = [] if isinstance(say, dict) else _responses_items(say)
        lines += [{"type": "response_item", "payload": item} for item in items] or [say]
    return json_lines(f"rollout-{session}.jsonl", lines)


def gemini_cli(talk):
    lines = [{"sessionId": "s1", "projectHash": "0"}]
    for index, say in enumerate(talk):
        if say.role == "tool":
            entry = next(c for c in lines[-1]["toolCalls"] if c["id"] == say.call_id)
            answer = {"id": say.call_id, "name": entry["name"], "response": {"output": say.text}}
            entry |= {"result": [{"functionResponse": answer}]} | say.more
        elif say.role != "system":
            calls = [{"id": c.id, "name": c.tool, "args": c.arguments} for c in say.calls]
            kind = "gemini" if say.role == "assistant" else "user"
            lines.append(
                {"id": f"m{index}", "type": kind, "content": say.text, "toolCalls": calls} | say.more
            )
    return json_lines("session.jsonl", lines)


def opencode(talk, title="New session - 2026"):
    messages = []
    for say in talk:
        if say.role == "tool":
            part = next(p for p in messages[-1]["parts"] if p.get("callID") == say.call_id)
            part["state"] |= {"status": "completed", "output": say.text} | say.more
        elif say.role != "system":
            calls = [
                {
                    "type": "tool",
                    "tool": c.tool,
                    "callID": c.id,
                    "state": {"status": "running", "input": c.arguments},
                }
                for c in say.calls
            ]
            messages.append(
                {"info": {"role": say.role}, "parts": [{"type": "text", "text": say.text} | say.more, *calls]}
            )
    return {"info": {"id": "s1", "title": title}, "messages": messages}


def _openhands_events(say):
    text = [{"type": "text", "text": say.text}]
    if say.role == "system":
        return [{"kind": "SystemPromptEvent", "system_prompt": text[0]}]
    if say.role == "tool":
        return [
            {
                "kind": "ObservationEvent",
                "tool_call_id": say.call_id,
                "observation": {"content": text} | say.more,
            }
        ]
    actions = [
        {
            "kind": "ActionEvent",
            "thought": [] if index else text,
            "action": c.arguments,
            "tool_call_id": c.id,
            "tool_call": {"name": c.tool, "arguments": json.dumps(c.arguments)},
        }
        for index, c in enumerate(say.calls)
    ]
    return actions or [{"kind": "MessageEvent", "llm_message": {"role": say.role, "content": text}}]


def openhands(talk):
    events = [event for say in talk for event in ([say] if isinstance(say, dict) else _openhands_events(say))]
    return {
        f"c1/events/event-{index:05}-{index}.json": json.dumps(event | {"source": "agent"}).encode()
        for index, event in enumerate(events)
    }


def swe_agent(talk, rejected=()):
    """`rejected` are entries of `trajectory` that come before the others."""
    history, trajectory = [], list(rejected)
    for say in talk:
        action = say.calls[0].arguments["command"] if say.calls else ""
        if say.role == "assistant":
            history.append(chat(say) | {"thought": say.text, "action": action})
            trajectory.append(
                {"response": say.text, "thought": say.text, "action": action, "observation": ""}
            )
        else:
            history.append({"role": say.role, "content": say.text, "tool_call_ids": [say.call_id]})
        if say.role == "tool":
            trajectory[-1]["observation"] = say.more.get("observation", say.text)
    return {"history": history, "trajectory": trajectory}


def aider(talk, started="2026-03-14 09:30:00"):
    """A string among the messages is one of aider's notices."""
    text = f"\n# aider chat started at {started}\n\n> Aider v0.86.2  \n"
    for say in talk:
        if isinstance(say, str):
            text += f"> {say}  \n"
        elif say.role == "user":
            text += "\n" + "".join(f"#### {line}  \n" for line in say.text.splitlines())
        elif say.role == "assistant":
            text += f"\n{say.text.strip()}\n\n> Tokens: 1k sent, 9 received.  \n"
    return {".aider.chat.history.md": text.encode()}


FORMATS = {
    "mini-swe-agent": mini,
    "atif": atif,
    "claude-code": claude_code,
    "cline": cline,
    "codex": codex,
    "gemini-cli": gemini_cli,
    "opencode": opencode,
    "openhands": openhands,
    "swe-agent": swe_agent,
}
