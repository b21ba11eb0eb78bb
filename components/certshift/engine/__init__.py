"""The one loop that runs every planner, for preview, `up`, `status` and `adopt`."""
