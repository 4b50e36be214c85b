"""Reads each backend's graph into the one format of the contract."""
