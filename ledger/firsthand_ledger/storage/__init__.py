"""What PostgreSQL keeps on its disk, and how erased text is got off it without a superuser."""
