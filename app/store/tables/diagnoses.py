"""What diagnosing a result found."""
