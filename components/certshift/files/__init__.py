"""Reading YAML and JSON as people save it, and saying where a mistake is."""
