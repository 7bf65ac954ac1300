"""Reads git repositories, and leads from their lines to the runs that wrote them."""
