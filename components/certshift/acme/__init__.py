"""What an ACME server and cert-manager will do with a Certificate: its solver, its orders and their limits."""
