"""Pure functions. Nothing here does I/O."""
