"""Pictures of machines, runs and signals. Each function returns a Matplotlib figure.

The names are listed in `__init__.pyi`, and Matplotlib is imported when the first is used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
