"""Turns each kind of model that a user can name into a draft of a revision."""
