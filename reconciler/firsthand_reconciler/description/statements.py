"""Where a record states the model's name, token counts and tool definitions."""

from firsthand_reconciler.description.table import Table


class Stated(Table, frozen=True):
    """Each is a list of paths inside an entry of the record, with dots between the keys."""

    model: tuple[str, ...] = ()
    model_label: tuple[str, ...] = ()  # the user's own name for the model, which need not be the one sent
    input: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    cached: tuple[str, ...] = ()
    total: tuple[str, ...] = ()
    input_sum: tuple[str, ...] = ()  # over the whole run
    output_sum: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    all_tools: tuple[str, ...] = ()  # a list that claims to be whole


class Alias(Table, frozen=True):
    """A label in the user's settings, and the model that it stands for."""

    label: str
    model: str
