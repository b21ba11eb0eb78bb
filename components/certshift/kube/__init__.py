"""The only code that talks to the API server. `kinds`, `objects` and `writes` are pure, and planners may use them."""
