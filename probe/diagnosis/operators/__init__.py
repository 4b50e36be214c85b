"""Finds the first operator of a call that differs from eager."""
