"""Generated lineages of unsafe code, and how `origin` and its baselines fare on them."""
