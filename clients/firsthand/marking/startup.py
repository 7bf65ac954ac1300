"""Is copied onto a harness's PYTHONPATH as `sitecustomize`. Any Python may run it, so its syntax is old."""

import os
import sys


def _start():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    if sys.hexversion >= 0x030A0000:
        __import__("firsthand_adapters").watch_imports(here)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # This module stands in the way of any `sitecustomize` that the interpreter already had.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
