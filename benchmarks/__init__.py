"""Measurements, each run as `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

# Benchmarks drive the same scripted model and harnesses as the tests.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
