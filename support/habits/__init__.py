"""For each rule, an honest habit that needs it and lies that are shaped like that habit."""
