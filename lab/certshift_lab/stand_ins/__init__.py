"""Stand-ins for operators that cannot be installed in the lab. Each copies recorded behaviour, faults included."""
