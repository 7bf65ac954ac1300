"""Origin attribution: which agent, at which version, brought an unsafe behaviour into a lineage."""
