"""The machine and its measures."""
