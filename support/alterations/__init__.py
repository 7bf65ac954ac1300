"""False records, made by altering honest ones, and how an audit fares on them."""
