"""What the product does: a module per noun, with plain functions that take a session."""
