TASK = "Fix the failing test."
