"""Certificates and keys as bytes, and cert-manager's kinds."""
