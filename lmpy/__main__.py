"""`python -m lmpy`."""

import sys

from lmpy.cli import main

sys.exit(main())
