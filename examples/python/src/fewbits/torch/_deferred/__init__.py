"""Builds a module without memory, and later computes any shard of what its constructor would have made.

Each of PyTorch's operators on a `tensor.Deferred` goes through `dispatching` and `recording`, and becomes `nodes`,
which `storage` keeps. `evaluation` computes a box of a node, and asks each of its inputs for only what that box needs.
Sharding is recorded like any other slicing, so a rank's shard is just one more node.
"""

from .constructing import deferred_init
from .materializing import is_deferred, is_random, materialize_module, materialize_tensor

__all__ = ["deferred_init", "is_deferred", "is_random", "materialize_module", "materialize_tensor"]
