"""What is on the cluster, as facts for the checks and steps to judge."""
