"""Every table. Importing this package registers them all on `Base.metadata`."""

from canitrace.app.store.tables import (
    causes,
    diagnoses,
    drift,
    environments,
    jobs,
    models,
    results,
    shrinks,
    sweeps,
    tokens,
    uploads,
    workers,
)

__all__ = [
    "causes",
    "diagnoses",
    "drift",
    "environments",
    "jobs",
    "models",
    "results",
    "shrinks",
    "sweeps",
    "tokens",
    "uploads",
    "workers",
]
