"""The `canitrace` command: a file per verb."""
