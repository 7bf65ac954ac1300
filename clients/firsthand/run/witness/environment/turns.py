"""Tells the environment witness when the harness waits for the model, and which files the model's calls name.

Both are moments at which the files stand still, so they are when the witness looks at them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from firsthand_proto.payloads import Appender, BodyWriter


@dataclass
class Turns:
    """`listener` is given the named paths, and the traffic waits for it. It is set once there is a witness."""

    listener: Callable[[Sequence[str]], None] | None = None
    path_keys: list[str] = field(default_factory=list)  # further arguments that name a file

    def watching(self, chain: Appender, bodies: BodyWriter | None = None) -> BodyWriter:
        """What the proxy should write its bodies with. Its imports are slow, so they wait until here."""
        from firsthand.run.witness.environment.turn_reading import TurnReader

        return TurnReader(chain, bodies or BodyWriter(chain), self._tell, self.path_keys)

    def _tell(self, paths: Sequence[str]) -> None:
        if self.listener:
            self.listener(paths)
