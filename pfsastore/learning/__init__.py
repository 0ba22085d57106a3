"""From data to a run: one module a method, on shared counting and merging."""
