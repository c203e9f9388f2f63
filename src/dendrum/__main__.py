"""``python -m dendrum`` is the ``dendrum`` command."""

import sys

from dendrum.cli import main

if __name__ == "__main__":
    sys.exit(main())
