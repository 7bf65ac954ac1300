"""The checks that set a record against the witnesses."""
