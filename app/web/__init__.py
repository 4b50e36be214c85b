"""FastAPI routes and pages. They hold no SQL and no rules."""
