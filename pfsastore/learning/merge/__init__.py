"""Merging states."""
