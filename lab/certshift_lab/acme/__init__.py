"""ACME in the lab: Pebble, its DNS, and cert-manager with its ACME controllers and its webhook."""
