"""Bringing files and bursts into a session."""
