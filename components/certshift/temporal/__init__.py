"""Internode and frontend mTLS for a cluster that temporal-operator runs."""
