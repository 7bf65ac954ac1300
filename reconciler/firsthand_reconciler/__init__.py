"""What auditors conclude from a run's events and its record."""
