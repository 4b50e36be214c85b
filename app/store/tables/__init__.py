"""Every table. Importing this package registers them all on `Base.metadata`."""

from app.store.tables import causes, diagnoses, environments, jobs, models, results, suites, sweeps, tokens, workers

__all__ = ["causes", "diagnoses", "environments", "jobs", "models", "results", "suites", "sweeps", "tokens", "workers"]
