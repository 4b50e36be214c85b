"""Starts the probe, isolates it, holds it to its limits and distrusts what it says."""
