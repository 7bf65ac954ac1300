"""Injects faults into a ledger under load, and checks that nothing acknowledged is lost."""
