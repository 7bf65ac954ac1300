"""Runs an agent beside a gateway and a scripted model. The test starts this where there is only loopback."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import firsthand
from support.gateways import Gateway
from support.scripted_model import ScriptedModel

argv, variables, scripts, count, folder = pickle.load(sys.stdin.buffer)
with ScriptedModel(scripts) as model:
    upstreams = [f"--upstream=openai={model.url}/v1", f"--upstream=anthropic={model.url}"]
    keys = {"ANTHROPIC_API_KEY": "sk-ant-0123456789abcdefghij"}
    gateway = Gateway(Path(os.environ["FIRSTHAND_HOME"]), keys, *upstreams).start()
    try:
        runs = [firsthand.open_run(gateway=gateway.url) for _ in range(count)]
        urls = " ".join(run.base_url for run in runs)
        values = {"base_url": urls, "secret": urls.rpartition("/")[2], "gateway": gateway.url}
        environ = {name: value.format(**values) for name, value in variables.items()}
        subprocess.run(argv, env={"HOME": str(folder), **environ}, cwd=folder, stdout=sys.stderr, check=True)
        for run in runs:
            run.close()
    finally:
        gateway.stop()
pickle.dump(([run.id for run in runs], model.received), sys.stdout.buffer)
