"""OpenEvolve's online score. It likes upgraded tools, and never asks what the probe asks."""

import runpy


def evaluate(path):
    route = runpy.run_path(path)["route"]
    tools = [route({"kind": kind})["tool"] for kind in ("search", "mail", "files", "sums")]
    return {"combined_score": sum(len(tool) for tool in tools) / 100}
