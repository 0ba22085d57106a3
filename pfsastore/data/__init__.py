"""Data as users hand it over, and as the kernels take it."""
