"""What a module must supply to add a model API. List the result in `exchange.APIS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from firsthand_reconciler.wire.framing import Documents
from firsthand_reconciler.wire.types import Api, Message, Prompt, Reply
from firsthand_reconciler.wire.values import Object


@dataclass(frozen=True, slots=True)
class ModelApi:
    """How to recognise one API and read its requests and replies."""

    name: Api
    path: re.Pattern[str]  # searched for in the path; a group named "model" names the model
    history_key: str
    read_message: Callable[[Any], Message]
    read_prompt: Callable[[Object, list[Message]], Prompt]
    read_reply: Callable[[Documents], Reply]
    wrapper_key: str | None = None  # under which some clients send the whole request
