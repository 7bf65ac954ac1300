"""Starting a harness so that it cannot go around the witnesses, and behaves as it would without them."""

from firsthand.run.sandbox.bubblewrap import Sandbox
from firsthand.run.sandbox.supervisor import supervise
from firsthand.run.sandbox.support import Feature, Support, probe

__all__ = ["Feature", "Sandbox", "Support", "probe", "supervise"]
