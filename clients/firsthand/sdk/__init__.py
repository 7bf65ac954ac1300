"""The client side of the ledger. What is public is exported by `firsthand` itself."""
