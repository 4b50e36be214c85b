"""Claims batches, gets their environments, supervises the probe and records results."""
