"""The gRPC server. It keeps no state of its own, so any number can share one database."""
