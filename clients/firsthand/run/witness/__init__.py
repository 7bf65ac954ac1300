"""Writers that stand outside the harness and record what they see."""
