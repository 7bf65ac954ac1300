"""SWE-agent 1.1. The agent's own history stays unmarked; the trajectory that it saves says what ran."""

import copy
import json
from types import ModuleType
from typing import Any

from .exits import sealing
from .remote import RemoteMarker
from .shared import CARRIER_ARGUMENT, chat_call, new_call_id, with_fenced_command

Entry = dict[str, Any]

_SEAL_SECONDS = 10


def install(module: ModuleType, address: str) -> None:
    agent_class = module.DefaultAgent
    setup, run = agent_class.setup, agent_class.run

    def marked_setup(agent: Any, *arguments: Any, **options: Any) -> None:
        setup(agent, *arguments, **options)
        agent._firsthand_marks = _Marks(agent, RemoteMarker(address), module.StepOutput)

    def marked_run(agent: Any, *arguments: Any, **options: Any) -> Any:
        def close() -> None:
            if marks := getattr(agent, "_firsthand_marks", None):
                marks.close()
                agent.save_trajectory()

        with sealing(close):
            return run(agent, *arguments, **options)

    agent_class.setup, agent_class.run = marked_setup, marked_run


class _Marks:
    """Keeps a marked copy of the agent's history and trajectory, which is saved in their place."""

    def __init__(self, agent: Any, marker: RemoteMarker, step_class: Any) -> None:
        self._agent, self._marker, self._step_class = agent, marker, step_class
        self._unmarked = type(agent)
        self._history: list[Entry] = list(agent.history)
        self._trajectory: list[Entry] = list(agent.trajectory)
        self._in_history: Any = None
        self._executed: Any = None  # the current step, with its marks
        agent.step, agent.handle_action, agent.get_trajectory_data = (
            self._step,
            self._handle_action,
            self._data,
        )
        agent.add_step_to_history, agent.add_step_to_trajectory = (
            self._add_to_history,
            self._add_to_trajectory,
        )

    def close(self) -> None:
        self._seal(self._marker.close())

    def _data(self) -> Entry:
        data = self._unmarked.get_trajectory_data(self._agent)
        return {**data, "history": list(self._history), "trajectory": list(self._trajectory)}

    def _step(self) -> Any:
        step = self._unmarked.step(self._agent)
        self._seal(self._marker.close() if step.done else self._marker.seals())
        return step

    def _handle_action(self, step: Any) -> Any:
        proposed = step.action
        # The block list looks at how a command starts, so a carrier must not get one past it.
        self._executed = None if self._agent.tools.should_block_action(proposed) else self._mark(step)
        step.action = (self._executed or step).action
        try:
            return self._unmarked.handle_action(self._agent, step).model_copy(update={"action": proposed})
        finally:
            step.action = proposed

    def _mark(self, step: Any) -> Any:
        if not step.tool_calls:
            command = self._marker.rewrite(step.action.strip())
            output = with_fenced_command(step.output, step.action.strip(), command)
            return (
                step.model_copy(update={"action": command, "output": output})
                if output != step.output
                else None
            )
        calls = copy.deepcopy(step.tool_calls)
        call = calls[0]["function"]
        arguments = json.loads(call["arguments"]) if isinstance(call["arguments"], str) else call["arguments"]
        if call["name"] == "bash" and isinstance(proposed := arguments.get("command"), str):
            action = self._marker.rewrite(proposed)
            changes = {"command": action} if action != proposed else {}
        else:
            carrier = self._marker.carrier(call["name"], arguments)
            action, changes = f"{carrier} && {step.action}", {CARRIER_ARGUMENT: carrier} if carrier else {}
        call["arguments"] = json.dumps({**arguments, **changes})
        return step.model_copy(update={"action": action.strip(), "tool_calls": calls}) if changes else None

    def _add_to_history(self, step: Any) -> None:
        if step.done and not step.action:
            self.close()  # SWE-agent has given up, and its note of that stays the last entry.
        known, self._in_history = len(self._agent.history), step
        self._unmarked.add_step_to_history(self._agent, step)
        reply, *results = self._agent.history[known:]
        if step.action and self._executed:
            ran = self._executed
            reply = {**reply, "action": ran.action, "content": ran.output, "tool_calls": ran.tool_calls}
        self._history += [reply, *results]
        if reply["tool_calls"]:
            call = reply["tool_calls"][0]["function"]
            self._marker.record_call(call["name"], call["arguments"])
        elif step.action:
            self._marker.record(reply["action"].strip())

    def _add_to_trajectory(self, step: Any) -> None:
        self._unmarked.add_step_to_trajectory(self._agent, step)
        entry, ran = self._agent.trajectory[-1], self._executed
        self._trajectory.append(
            {**entry, "action": ran.action, "response": ran.output} if step.action and ran else entry
        )
        action = self._trajectory[-1]["action"].strip()
        if step is not self._in_history and action not in self._trajectory[-1]["response"]:
            self._marker.record(action)  # A refused call, which only the trajectory keeps.
        self._executed = None

    def _seal(self, commands: list[str]) -> None:
        agent = self._agent
        for step in map(self._run_seal, commands):
            own = agent.history, agent._trajectory
            agent.history, agent._trajectory = self._history, self._trajectory
            try:
                self._unmarked.add_step_to_history(agent, step)
                self._unmarked.add_step_to_trajectory(agent, step)
            finally:
                agent.history, agent._trajectory = own

    def _run_seal(self, command: str) -> Any:
        states = (entry["state"] for entry in reversed(self._trajectory) if entry["state"])
        step = self._step_class(action=command, state=next(states, {}))
        if self._agent.tools.config.use_function_calling:
            step.tool_call_ids = [new_call_id()]
            step.tool_calls = [chat_call(step.tool_call_ids[0], "bash", command)]
        else:
            step.output = f"```\n{command}\n```"
        try:
            step.observation = self._agent._env.communicate(command, timeout=_SEAL_SECONDS)
        except Exception as error:
            step.observation = f"The seal did not run: {error}"
        return step
