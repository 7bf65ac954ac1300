"""Everything that Firsthand knows about secrets: their names, their shapes, and how they are masked.

A witness uses `Redactor` for what it need not store. Whatever shows or sends a run's text uses `Secrets`.
"""

from firsthand_reconciler.secrets.masking import Secrets
from firsthand_reconciler.secrets.names import is_secret_name, may_be_secret_name
from firsthand_reconciler.secrets.redacting import Redactor

__all__ = ["Redactor", "Secrets", "is_secret_name", "may_be_secret_name"]
