"""Reads a record against the model witness, in both directions.

`unfolding` makes each item of the traffic one value, and `pairing` pairs those with the record's units.
`reverse` judges every unit, `forward` every item that no unit stands for, and `timeline` lays out both.

An accusation needs a conflict. What only adds to a text or leaves part of it out goes to `differences`.
"""
