"""Every table. Importing this package registers them all on `Base.metadata`."""

from app.store.tables import environments, jobs, models, results, suites, tokens, workers

__all__ = ["environments", "jobs", "models", "results", "suites", "tokens", "workers"]
