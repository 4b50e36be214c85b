"""What a pyproject.toml declares, and what a script shows of its project."""
