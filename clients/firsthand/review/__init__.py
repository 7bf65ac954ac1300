"""`firsthand check` and `firsthand attest`: a range of commits, against the ledger or against git notes."""
