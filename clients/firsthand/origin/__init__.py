"""Origin queries: recording versions, gathering verified evidence, and running candidates in a sandbox."""
