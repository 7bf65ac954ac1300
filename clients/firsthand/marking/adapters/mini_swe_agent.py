"""mini-swe-agent 2. The agent's own messages stay unmarked; the trajectory that it saves says what ran."""

import copy
from types import ModuleType
from typing import Any

from .exits import sealing
from .remote import RemoteMarker
from .shared import chat_call, new_call_id, with_arguments, with_fenced_command

Message = dict[str, Any]


def install(module: ModuleType, address: str) -> None:
    agent_class = module.DefaultAgent
    run, serialize = agent_class.run, agent_class.serialize

    def marked_run(agent: Any, *arguments: Any, **options: Any) -> Any:
        marks = agent._firsthand_marks = _Marks(agent, RemoteMarker(address))
        with sealing(marks.close):
            return run(agent, *arguments, **options)

    def marked_serialize(agent: Any, *arguments: Any) -> Any:
        data = serialize(agent, *arguments)
        if marks := getattr(agent, "_firsthand_marks", None):
            data["messages"] = marks.apply(agent.messages)
        return data

    agent_class.run, agent_class.serialize = marked_run, marked_serialize


class _Marks:
    def __init__(self, agent: Any, marker: RemoteMarker) -> None:
        self._agent, self._marker = agent, marker
        self._execute_actions = agent.execute_actions
        self._rewritten: dict[int, Message] = {}
        self._seals_before: dict[int, list[Message]] = {}
        self._latest: Message = {}
        self._counted = 0
        agent.execute_actions = self._execute_marked

    def apply(self, messages: list[Message]) -> list[Message]:
        marked = []
        for index, message in enumerate(messages):
            marked += [*self._seals_before.get(index, []), self._rewritten.get(index, message)]
        return marked + self._seals_before.get(len(messages), [])

    def close(self) -> None:
        del self._agent.execute_actions
        messages = self._agent.messages
        self._count_unexecuted(len(messages))
        # mini-swe-agent's tools expect the exit message to be the last.
        has_exited = bool(messages) and messages[-1].get("role") == "exit"
        self._seal(self._marker.close(), len(messages) - has_exited)
        self._agent.save(self._agent.config.output_path)

    def _execute_marked(self, message: Message) -> Any:
        index = len(self._agent.messages) - 1
        self._count_unexecuted(index)
        self._counted = index + 1
        if message.get("role") != "user":  # A command that a person typed says nothing of the model's form.
            self._latest = message
        marked = message
        for position, action in enumerate(_actions(message)):
            command = self._mark(action["command"])
            if command != action["command"]:
                marked = _with_command(marked, position, command)
        self._rewritten[index] = marked
        results = self._execute_actions(marked)
        self._seal(self._marker.seals(), len(self._agent.messages))
        return results

    def _mark(self, command: object) -> Any:
        if isinstance(command, str):
            command = self._marker.rewrite(command)
        self._marker.record_call("bash", {"command": command})
        return command

    def _count_unexecuted(self, end: int) -> None:
        """Calls that the harness refused are in the trajectory too, inside its complaint."""
        for message in self._agent.messages[self._counted : end]:
            for call in _calls(message.get("extra", {}).get("response") or message):
                self._marker.record_call(call.get("name") or "", call.get("arguments") or "")
        self._counted = end

    def _seal(self, commands: list[str], index: int) -> None:
        for command in commands:
            message = self._seal_message(command)
            try:
                output = self._agent.env.execute(_actions(message)[0])
            except Exception as error:
                output = {"output": "", "returncode": -1, "exception_info": str(error)}
            results = self._agent.model.format_observation_messages(
                message, [output], self._agent.get_template_vars()
            )
            self._seals_before.setdefault(index, []).extend([message, *results])

    def _seal_message(self, command: str) -> Message:
        """In the form in which this model's actions are filed."""
        pattern = getattr(self._agent.model.config, "action_regex", "")
        if pattern or any("tool_call_id" not in action for action in _actions(self._latest)):
            language = "mswea_bash_command" if "mswea" in pattern else "bash"
            extra: Message = {"actions": [{"command": command}]}
            return {"role": "assistant", "content": f"```{language}\n{command}\n```", "extra": extra}
        call = chat_call(new_call_id(), "bash", command)
        extra = {"actions": [{"command": command, "tool_call_id": call["id"]}]}
        if "output" in self._latest:
            item = {"type": "function_call", "call_id": call["id"], **call["function"]}
            return {"object": "response", "output": [item], "extra": extra}
        return {"role": "assistant", "content": None, "tool_calls": [call], "extra": extra}


def _actions(message: Message) -> list[Message]:
    return list(message.get("extra", {}).get("actions", []))


def _replies(message: object) -> list[Message]:
    """A message, or the messages of a provider's whole response."""
    if not isinstance(message, dict):
        return []
    return [choice.get("message") or {} for choice in message.get("choices") or []] or [message]


def _calls(message: object) -> list[Message]:
    """The parts that hold each call's `name` and `arguments`, in chat or Responses form."""
    calls = []
    for reply in _replies(message)[:1]:
        calls += [call["function"] for call in reply.get("tool_calls") or []]
        if isinstance(reply.get("output"), list):
            calls += [item for item in reply["output"] if item.get("type") == "function_call"]
    return calls


def _with_command(message: Message, position: int, command: str) -> Message:
    """Changes every copy that mini-swe-agent keeps of an action."""
    marked = copy.deepcopy(message)
    action = _actions(marked)[position]
    proposed, action["command"] = action["command"], command
    for holder in (marked, marked["extra"].get("response")):
        if "tool_call_id" in action:
            for call in _calls(holder)[position : position + 1]:
                call["arguments"] = with_arguments(call["arguments"], {"command": command})
        else:
            for reply in _replies(holder)[:1]:
                if isinstance(reply.get("content"), str):
                    reply["content"] = with_fenced_command(reply["content"], proposed, command)
    return marked
