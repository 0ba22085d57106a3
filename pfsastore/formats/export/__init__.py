"""Models, runs and histories out, and back in."""
