"""`python -m pfsastore`."""

import sys

from pfsastore.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
