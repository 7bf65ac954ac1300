"""Loaded by the processes that run under libfaketime, whose version 0.9.10 breaks Python's `time.sleep`."""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds)
