"""Runs eager and the captured program on the same calls, and decides whether they agree."""
