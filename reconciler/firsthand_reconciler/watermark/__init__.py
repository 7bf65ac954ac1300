"""TrajMark: who produced a trajectory, and where it was changed, from its visible actions alone."""
