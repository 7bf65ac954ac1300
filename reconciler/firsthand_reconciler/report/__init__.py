"""An audit as its readers get it: for a terminal, as JSON, as a page, and as a listing of units."""
