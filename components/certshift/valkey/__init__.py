"""TLS for the clusters and standalone nodes of the Valkey operator."""
