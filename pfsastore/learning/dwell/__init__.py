"""Machines whose states count the time spent in a symbol."""
