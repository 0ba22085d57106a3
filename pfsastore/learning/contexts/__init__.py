"""Context trees: counting, pruning and splitting."""
