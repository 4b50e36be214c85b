"""Builds the model under test and the calls to make on it."""
