"""Reasons to wait or hold. None of them writes."""
