"""A model: a machine with all that it needs to take raw data."""
