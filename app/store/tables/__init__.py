"""Every table. Importing this package registers them all on `Base.metadata`."""

from app.store.tables import causes, environments, jobs, models, results, suites, tokens, workers

__all__ = ["causes", "environments", "jobs", "models", "results", "suites", "tokens", "workers"]
