"""Sweeps and what they find; comparing two environments; bisecting."""
