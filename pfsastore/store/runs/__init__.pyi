# These need NumPy or more, which listing does without, so each is imported on first use.
from . import loading, measures, packing, pieces, saving

__all__ = ["loading", "measures", "packing", "pieces", "saving"]
