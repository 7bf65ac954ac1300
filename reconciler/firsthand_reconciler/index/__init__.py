"""A run's entry in the ledger's index, and the queries that are put to it. An entry is no evidence."""
