"""Runs inside the environment under test: Python 3.9+, torch 2.1+, relative imports and nothing else installed."""
