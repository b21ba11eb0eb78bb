"""The writes of a move, each as the next step or None once it is made."""
