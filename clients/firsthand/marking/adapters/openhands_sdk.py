"""The OpenHands SDK 1.21. Its events say what ran; the view of them that the model gets is unmarked."""

import importlib
import json
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .exits import sealing
from .remote import RemoteMarker
from .shared import CARRIER_ARGUMENT, chat_call, new_call_id, with_arguments

_TERMINAL = "terminal"
_LOCK_SECONDS = 2
_SEAL_RESPONSE = "firsthand-seal-"


def install(sdk: ModuleType, address: str) -> None:
    _mark_actions(sdk.Agent, address)
    _seal_runs(sdk.LocalConversation, address)
    _hide_marks(importlib.import_module("openhands.sdk.context.view").View, address)


def _marks(conversation: Any, address: str) -> "_Marks":
    if not hasattr(conversation, "_firsthand_marks"):
        conversation._firsthand_marks = _Marks(conversation, RemoteMarker(address))
    marks: _Marks = conversation._firsthand_marks
    return marks


def _mark_actions(agent_class: Any, address: str) -> None:
    propose, execute, step = (
        agent_class._get_action_event,
        agent_class._execute_action_event,
        agent_class.step,
    )

    def marked_propose(
        agent: Any, call: Any, conversation: Any, on_event: Callable[[Any], None], **rest: Any
    ) -> Any:
        marks, emitted = _marks(conversation, address), []

        def emit(event: Any) -> None:
            emitted.append(marks.mark(event))
            on_event(emitted[-1])

        return propose(agent, call, conversation=conversation, on_event=emit, **rest) and emitted[-1]

    def marked_execute(agent: Any, conversation: Any, event: Any) -> Any:
        if carrier := _marks(conversation, address).carriers.pop(event.id, None):
            conversation.workspace.execute_command(carrier, cwd=conversation.workspace.working_dir)
        return execute(agent, conversation, event)

    def marked_step(agent: Any, conversation: Any, *arguments: Any, **options: Any) -> None:
        step(agent, conversation, *arguments, **options)
        _marks(conversation, address).seal(closing=False)

    agent_class._get_action_event, agent_class._execute_action_event = marked_propose, marked_execute
    agent_class.step = marked_step


def _seal_runs(conversation_class: Any, address: str) -> None:
    run = conversation_class.run

    def marked_run(conversation: Any) -> None:
        with sealing(lambda: _marks(conversation, address).seal(closing=True)):
            run(conversation)

    conversation_class.run = marked_run


def _hide_marks(view_class: Any, address: str) -> None:
    from_events = view_class.from_events

    def unmarked_view(events: Any) -> Any:
        events, marker = list(events), RemoteMarker(address)
        seals = {
            e.tool_call_id
            for e in events
            if str(getattr(e, "llm_response_id", "")).startswith(_SEAL_RESPONSE)
        }
        return from_events(
            [_as_proposed(e, marker) for e in events if getattr(e, "tool_call_id", None) not in seals]
        )

    view_class.from_events = staticmethod(unmarked_view)


def _is_valid_action(event: Any) -> bool:
    return hasattr(event, "tool_call") and event.action is not None


def _is_command(event: Any) -> bool:
    return event.tool_name == _TERMINAL and not event.action.is_input


def _with_call(event: Any, arguments: str, **changes: Any) -> Any:
    return event.model_copy(
        update={"tool_call": event.tool_call.model_copy(update={"arguments": arguments}), **changes}
    )


def _with_command(event: Any, command: str) -> Any:
    if command == event.action.command:
        return event
    arguments = with_arguments(event.tool_call.arguments, {"command": command})
    return _with_call(event, arguments, action=event.action.model_copy(update={"command": command}))


def _as_proposed(event: Any, marker: RemoteMarker) -> Any:
    if not _is_valid_action(event):
        return event
    if _is_command(event):
        return _with_command(event, marker.proposed(event.action.command))
    arguments = json.loads(event.tool_call.arguments)
    return _with_call(event, json.dumps(arguments)) if arguments.pop(CARRIER_ARGUMENT, None) else event


class _Marks:
    def __init__(self, conversation: Any, marker: RemoteMarker) -> None:
        self._conversation, self._marker = conversation, marker
        self._counted = 0
        self.carriers: dict[str, str] = {}  # to run, by the id of the action that each precedes

    def mark(self, event: Any) -> Any:
        if not _is_valid_action(event):
            return event
        self._count_new_events()
        if _is_command(event):
            return _with_command(event, self._marker.rewrite(event.action.command))
        carrier = self._marker.carrier(event.tool_name, json.loads(event.tool_call.arguments))
        if carrier is None:
            return event
        self.carriers[event.id] = carrier
        return _with_call(event, with_arguments(event.tool_call.arguments, {CARRIER_ARGUMENT: carrier}))

    def seal(self, *, closing: bool) -> None:
        state = self._conversation.state
        # When the process is ending, another thread may hold the lock for as long as its step lasts.
        locked = state.acquire(timeout=_LOCK_SECONDS)
        try:
            if state.execution_status.value != "waiting_for_confirmation":
                self._count_new_events()
                for command in self._marker.close() if closing else self._marker.seals():
                    self._run_seal(command)
                self._counted = len(state.events)
        finally:
            if locked:
                state.release()

    def _count_new_events(self) -> None:
        """Reading them from the conversation also counts those of a resumed session."""
        events = self._conversation.state.events
        for event in events[self._counted :]:
            if call := getattr(event, "tool_call", None):
                self._marker.record_call(call.name, call.arguments)
        self._counted = len(events)

    def _run_seal(self, command: str) -> None:
        """In the workspace and not in the agent's terminal, which may be busy with a server."""
        from openhands.sdk.event import ActionEvent, ObservationEvent
        from openhands.sdk.llm import MessageToolCall
        from openhands.tools.terminal.definition import TerminalAction, TerminalObservation
        from openhands.tools.terminal.metadata import CmdOutputMetadata

        call_id, workspace = new_call_id(), self._conversation.workspace
        ids = {"tool_name": _TERMINAL, "tool_call_id": call_id}
        call = MessageToolCall(
            id=call_id, origin="completion", **chat_call(call_id, _TERMINAL, command)["function"]
        )
        action = ActionEvent(
            action=TerminalAction(command=command),
            source="environment",  # or the seal would be shown as the agent's last word
            thought=[],
            tool_call=call,
            llm_response_id=_SEAL_RESPONSE + call_id,
            **ids,
        )
        self._conversation._on_event(action)
        result = workspace.execute_command(command, cwd=workspace.working_dir)
        observation = TerminalObservation.from_text(
            (result.stdout + result.stderr).rstrip(),
            command=command,
            exit_code=result.exit_code,
            metadata=CmdOutputMetadata(exit_code=result.exit_code),
        )
        self._conversation._on_event(ObservationEvent(observation=observation, action_id=action.id, **ids))
