"""Traces a behaviour through the witnessed states of files, with git history for the rest."""
