"""Run by mini-swe-agent's own Python: its real agent and shell, with its built-in scripted models."""

import json
import os
import sys
import threading

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import test_models


def text(n, command):
    return test_models.make_output(f"I run {command}\n```bash\n{command}\n```", [{"command": command}])


def chat(n, command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    call = {"id": f"c{n}", "type": "function", "function": function}
    return test_models.make_toolcall_output(None, [call], [{"command": command, "tool_call_id": f"c{n}"}])


def responses(n, command):
    return test_models.make_response_api_output(None, [{"command": command, "tool_call_id": f"c{n}"}])


reply, model_class = {
    "text": (text, test_models.DeterministicModel),
    "chat": (chat, test_models.DeterministicToolcallModel),
    "responses": (responses, test_models.DeterministicResponseAPIToolcallModel),
}[sys.argv[1]]


class PrintingModel(model_class):
    def query(self, messages):
        print(json.dumps(messages), flush=True)
        return super().query(messages)


agent = DefaultAgent(
    PrintingModel(outputs=[reply(n, command) for n, command in enumerate(sys.argv[2:])]),
    LocalEnvironment(timeout=3 if "sleep 60" in sys.argv[-1] else 30),
    system_template="You fix bugs.",
    instance_template="Fix it.",
    output_path="run.traj.json",
    step_limit=5,
    cost_limit=0,
)
if os.environ.get("ON_A_THREAD"):
    thread = threading.Thread(target=agent.run, daemon=True)
    thread.start()
    thread.join()
else:
    agent.run()
