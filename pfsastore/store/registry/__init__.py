"""Names, refs, aliases and the log of events."""
