"""`python -m zarrweave` is the command `zarrweave`."""

import sys

from .cli import main

sys.exit(main())
