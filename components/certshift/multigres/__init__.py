"""Internal mTLS for a cluster that multigres-operator runs."""
