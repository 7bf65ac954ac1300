"""The ledger service: gRPC over PostgreSQL, with its sealer and time-stamping."""
