"""JSON-RPC to a program on its standard input and output, as an editor speaks it."""

import itertools
import json
import subprocess


class Peer:
    def __init__(self, argv, answer):
        """`answer(params)` is what the user says when the program asks for something."""
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answer, self._ids = answer, itertools.count(1)

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def ask(self, method, **params):
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        return self.until(lambda message: message.get("id") == number and "method" not in message)["result"]

    def until(self, is_awaited):
        for line in self._process.stdout:
            print(line, end="")
            message = json.loads(line)
            if "method" in message and "id" in message:
                self.send(id=message["id"], result=self._answer(message["params"]))
            elif is_awaited(message):
                return message
        raise EOFError("the program ended first")

    def close(self):
        self._process.communicate()
        return self._process.returncode
