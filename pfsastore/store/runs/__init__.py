"""Runs as rows: packing, hashing, saving and loading."""
