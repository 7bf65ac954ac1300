"""What a harness does on the machine for its own purposes."""

from firsthand_reconciler.description.table import Table


class State(Table, frozen=True):
    """A file or folder where the harness keeps its history, caches or logs."""

    path: str
