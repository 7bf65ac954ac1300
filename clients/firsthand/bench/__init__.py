"""The load tool. Each figure is a ratio to a baseline that ran on the same database in the same minutes."""
