"""Issuers and certificates, which every other subject builds on."""
