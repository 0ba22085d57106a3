from . import promotion, reproduction, reverting, training_data, transfer, verification

__all__ = ["promotion", "reproduction", "reverting", "training_data", "transfer", "verification"]
