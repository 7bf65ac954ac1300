"""The contract: the gRPC API, and the evidence format with its verifier."""
