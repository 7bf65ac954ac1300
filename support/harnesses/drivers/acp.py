"""An editor that gives one prompt over the Agent Client Protocol, and allows each tool. Usage: PROMPT CMD..."""

import os
import sys

from rpc import Peer


def allow(params):
    option = next(option for option in params["options"] if option["kind"] == "allow_once")
    return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}


agent = Peer(sys.argv[2:], allow)
agent.ask("initialize", protocolVersion=1, clientCapabilities={})
session = agent.ask("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
agent.ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": sys.argv[1]}])
sys.exit(agent.close())
