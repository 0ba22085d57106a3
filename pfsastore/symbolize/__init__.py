"""Symbolizers: fitted maps from a signal to symbols."""
