"""Witnesses what the model's commands print.

`witness` and `asked` run in `firsthand run`. The other modules are the tap, a process of its own that starts
beside the harness. They import only the standard library and each other, so that it starts quickly.
"""
