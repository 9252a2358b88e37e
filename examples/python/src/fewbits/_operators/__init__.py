"""Converting, quantizing and dequantizing as the operators `torch.ops.fewbits.*`. Importing this registers them.

It imports PyTorch, so the package imports it only once PyTorch compiles or traces a call.
"""

from . import calls

__all__ = ["calls"]
