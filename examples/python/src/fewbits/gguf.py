"""`python -m fewbits.gguf` is the command `fewbits-gguf`."""

import sys

from .cli import main_quantize

if __name__ == "__main__":
    sys.exit(main_quantize())
