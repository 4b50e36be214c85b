"""`canitrace check` as a gate for CI: the baseline file, and the reports that CI systems show."""
