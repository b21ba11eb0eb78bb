"""The dynamic providers, and the one loop that runs every planner."""
