"""A module for each harness that needs code to be launched, named like its folder. Each has `prepare(plan)`."""
