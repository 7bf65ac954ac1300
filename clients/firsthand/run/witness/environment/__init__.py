"""The environment witness: which programs really ran, how they ended, and what they changed."""

from firsthand.run.witness.environment.opening import Subject
from firsthand.run.witness.environment.turns import Turns
from firsthand.run.witness.environment.witness import EnvironmentWitness

__all__ = ["EnvironmentWitness", "Subject", "Turns"]
