"""What a harness adds to the conversation, or changes in it, without filing that."""

from firsthand_reconciler.description.table import Table


class Wrapper(Table, frozen=True):
    """Added text stands between these two."""

    start: str
    end: str = ""
