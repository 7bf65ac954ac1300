"""A model on loopback that says what it was told to, in each of the APIs that harnesses speak."""

from support.scripted_model.script import Call, Reply, Seen
from support.scripted_model.server import ScriptedModel

__all__ = ["Call", "Reply", "ScriptedModel", "Seen"]
