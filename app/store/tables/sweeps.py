"""Sweeps, their runs and the changes that they found."""
