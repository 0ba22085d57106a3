"""Verifying and copying histories."""
