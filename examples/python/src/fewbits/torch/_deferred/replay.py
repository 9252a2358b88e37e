"""Nodes that PyTorch's own operators compute, on the CPU and in such a way that every rank gets the same bits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._errors import Error
from ..._training import stream_of
from .boxes import Box, shape_of, slices, volume, whole
from .draws import Source
from .nodes import Context, Node, Request

# A multiple of what one pass of PyTorch's vectorised loops takes.
_LANES = 256


@contextmanager
def _settings(default_dtype: torch.dtype) -> Iterator[None]:
    """One thread, because a sum, a factorization or the start of a scalar tail depends on their number."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(1)
    torch.set_default_dtype(default_dtype)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)


def nodes_in(item: Any) -> list[Node]:
    return [each for each in tree_leaves(item) if isinstance(each, Node)]


class Operation:
    """A call with a node for each tensor. Its results are the arguments that it has `written`, and what it returns."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any], written: Sequence[str] = ()) -> None:
        self.function, self.arguments, self.written = function, arguments, written
        self.inputs = nodes_in(arguments)
        self.default_dtype = torch.get_default_dtype()

    def run(self, values: Sequence[Tensor]) -> list[Any]:
        remaining = iter(values)
        arguments = tree_map_only(Node, lambda _: next(remaining), self.arguments)
        written = {name: tree_map_only(Tensor, Tensor.clone, arguments.get(name)) for name in self.written}
        if arguments.get("generator") is not None:
            arguments["generator"] = arguments["generator"].clone_state()
        try:
            with _settings(self.default_dtype):
                returned = self.function(**arguments | written)
        except (RuntimeError, IndexError) as error:
            raise Error(f"{self.function} fails on the CPU: {error}") from error
        return [*(x for x in tree_leaves(written) if x is not None), *tree_leaves(returned)]


class Call(Node):
    """An operation on whole tensors. Its value is the list of results, from which an `Output` takes one."""

    def __init__(self, operation: Operation, source: Source | None = None) -> None:
        self.operation, self.source = operation, source
        super().__init__((), torch.bool, operation.inputs)

    def needs(self, box: Box) -> list[Request]:
        return [(each, whole(each.shape)) for each in self.inputs]

    def compute(self, box: Box, parts: list[Any], context: Context) -> list[Any]:
        if self.source is None:
            return self.operation.run(parts)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream_of(f"{context.seed} {self.source.name}"))
            return self.operation.run(parts)


class Output(Node):
    def __init__(self, call: Call, index: int, shape: Sequence[int], dtype: torch.dtype) -> None:
        super().__init__(shape, dtype, [call])
        self.call, self.index = call, index

    def needs(self, box: Box) -> list[Request]:
        return [(self.call, ())]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        result = parts[0][self.index]
        if result.shape != self.shape:
            raise Error(f"the shape that {self.call.operation.function} gives depends on random values")
        return result[slices(box)].to(self.dtype)


def check_when_replayed(info: Node) -> None:
    """Has the factorization that gave this error code raise its error, since the check itself has no result to keep."""
    if isinstance(info, Output):
        info.call.operation.arguments["check_errors"] = True


class Pointwise(Node):
    """An operation on each element alone. Each input has the result's shape, or no dimensions."""

    def __init__(self, operation: Operation, shape: Sequence[int], dtype: torch.dtype) -> None:
        super().__init__(shape, dtype, operation.inputs)
        self.operation = operation

    def needs(self, box: Box) -> list[Request]:
        return [(each, box if each.shape else ()) for each in self.inputs]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        def padded(x: Tensor) -> Tensor:
            """A loop's scalar tail may round otherwise than its vectors do, so no element is left to it."""
            flat = x.contiguous().view(-1)
            return torch.cat([flat, flat[:1].expand(-len(flat) % _LANES)]) if len(flat) % _LANES else flat

        result = self.operation.run([padded(x) if x.ndim else x for x in parts])[0]
        return result[: volume(box)].view(shape_of(box))
