"""Learn small probabilistic automata, and keep every split and merge.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import lazy_loader

from pfsastore.display import Displayed as _Displayed
from pfsastore.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _html(value: object) -> str:
    from pfsastore.web.notebook import html

    return html(value)


_Displayed._render = _html
