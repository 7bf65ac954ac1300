"""Is each result what its command printed?

`printed` reads what the tap saw and `told` what a result says. `fitting` compares the two, `explaining` looks
for an innocent cause of a difference, `comparing` puts these together, and `checking` judges each command.
"""
