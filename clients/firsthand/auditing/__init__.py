"""Audits of runs and bundles: one, a fleet, or each as it closes."""
