"""Mutual TLS for a cluster of any operator: its server identity, its operator's client, and its trust."""
