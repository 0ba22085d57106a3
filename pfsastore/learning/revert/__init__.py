"""Undoing one merge or split at the head of a history."""
