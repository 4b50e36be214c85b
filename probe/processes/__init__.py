"""The probe's three levels of process, and how they talk to the worker."""
