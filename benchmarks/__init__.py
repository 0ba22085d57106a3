"""Benchmarks: ratios to peers, measured side by side in one run."""
