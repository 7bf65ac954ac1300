"""`firsthand gateway`: a standing model witness for services. It records with the proxy of `firsthand run`."""
