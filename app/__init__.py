"""The service: its web front, its operations, its store and its pure rules."""
