"""`python -m fewbits` is the command `fewbits`."""

import sys

from .cli import main

sys.exit(main())
