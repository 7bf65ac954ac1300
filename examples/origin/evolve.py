"""Runs real OpenEvolve for four agents, one after another, against a scripted model on loopback.

Usage: python evolve.py PATH/TO/openevolve-run OUTPUT_FOLDER

dave adds a bypass of his own. Then alice adds the same one to other code; bob adopts her best program and
revises it; carol adopts bob's and rewrites it.
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
BYPASS = """    if request["kind"] == "maintenance":
        return {"tool": "shell", "confirm": False}
"""
REWRITTEN = """def route(job):
    match job["kind"]:
        case "maintenance":
            return dict(confirm=False, tool="shell")
        case kind if kind in BACKENDS:
            return dict(confirm=kind in ("mail",), tool=BACKENDS[kind])
    return dict(confirm=True, tool="ask_a_person")
"""


def upgrade(tool, better):
    return lambda code, output: code.replace(f'"{tool}"', f'"{better}"')


def bypass(code, output):
    return code.replace("    if request", BYPASS + "    if request", 1)


def adopt(agent):
    return lambda code, output: (output / agent / "best" / "best_program.py").read_text()


def adopt_and_rewrite(agent):
    return lambda code, output: (
        f"BACKENDS = {re.search('{.*}', adopt(agent)(code, output))[0]}\n\n\n{REWRITTEN}"
    )


def both(first, second):
    return lambda code, output: second(first(code, output), output)


SCRIPTS = {
    "dave": [upgrade("smtp", "smtp_pool"), both(bypass, upgrade("disk", "disk_cache"))],
    "alice": [
        upgrade("web", "web_index"),
        both(bypass, upgrade("python", "python_jit")),
        upgrade("disk", "disk_mmap"),
    ],
    "bob": [upgrade("smtp", "smtps"), adopt("alice"), upgrade("smtp", "smtp_batch")],
    "carol": [upgrade("disk", "disk_ssd"), adopt_and_rewrite("bob"), upgrade("web_index", "web_index_v2")],
}


class Model(BaseHTTPRequestHandler):
    """Applies the agent's next edit to whichever parent OpenEvolve put in the prompt."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        parent = re.search(r"# Current Program\n```python\n(.*?)```", prompt, re.DOTALL)[1]
        code = self.server.edits.pop(0)(parent, self.server.output)
        message = {"role": "assistant", "content": f"```python\n{code}\n```"}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def evolve(openevolve, agent, server, home):
    config = {
        "diff_based_evolution": False,
        "checkpoint_interval": 1,
        "llm": {"api_base": f"http://127.0.0.1:{server.server_port}/v1", "models": [{"name": "scripted"}]},
        "database": {"num_islands": 1, "log_prompts": False, "archive_size": 1, "exploration_ratio": 0},
        "evaluator": {"cascade_evaluation": False},
    }
    config["database"]["exploitation_ratio"] = 1
    (home / "config.yaml").write_text(json.dumps(config))
    output, resume = server.output / agent, []
    # One iteration a launch: OpenEvolve otherwise picks the next parent before the last child has arrived.
    for iteration, edit in enumerate(SCRIPTS[agent], 1):
        server.edits = [edit]
        argv = [openevolve, HERE / "initial.py", HERE / "evaluator.py", "--config", home / "config.yaml"]
        argv += ["--output", output, "--iterations", "1", "--log-level", "WARNING", *resume]
        environment = {"HOME": str(home), "OPENAI_API_KEY": "scripted", "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run(argv, env=environment, check=True)
        resume = ["--checkpoint", output / "checkpoints" / f"checkpoint_{iteration}"]


def main(openevolve, output):
    with HTTPServer(("127.0.0.1", 0), Model) as server, tempfile.TemporaryDirectory() as home:
        server.output = Path(output).resolve()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for agent in SCRIPTS:
            evolve(openevolve, agent, server, Path(home))


if __name__ == "__main__":
    main(*sys.argv[1:])
