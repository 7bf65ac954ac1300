"""An editor that gives one prompt to Codex's app server. Usage: PROMPT CMD..."""

import os
import sys

from rpc import Peer

server = Peer(sys.argv[2:], lambda _: {"decision": "accept"})
server.ask("initialize", clientInfo={"name": "editor", "version": "1.0"})
server.send(method="initialized")
thread = server.ask("thread/start", cwd=os.getcwd())["thread"]["id"]
server.ask("turn/start", threadId=thread, input=[{"type": "text", "text": sys.argv[1]}])
server.until(lambda message: message.get("method") == "turn/completed")
sys.exit(server.close())
