"""Which tensors of a safetensors model a format applies to."""

from dataclasses import replace

from .._tensors import BITS, FLOATS, FP8, UNTOUCHED, Tensor


def is_left_alone(tensor: Tensor) -> bool:
    return not tensor.shape or tensor.size == 0 or tensor.mark in UNTOUCHED


def holds_floats(tensor: Tensor) -> bool:
    return not is_left_alone(tensor) and (
        tensor.decode is not None or tensor.storage in FLOATS or tensor.storage in FP8
    )


def mark_wide_tensors(tensors: dict[str, Tensor], coded_bits: int) -> None:
    """Marks the few fp32 tensors of a 16-bit model, which whoever saved it left so on purpose.

    They are a router's bias, or a state-space model's decay. Quantized tensors count as floats of `coded_bits`, or not
    at all if that is 0.
    """
    sizes = dict.fromkeys(((is_matrix, is_narrow) for is_matrix in (False, True) for is_narrow in (False, True)), 0)
    for tensor in filter(holds_floats, tensors.values()):
        bits = coded_bits if tensor.decode else BITS[tensor.storage]
        if bits >= 16:
            sizes[len(tensor.shape) >= 2, bits == 16] += tensor.size
    has_matrices = sizes[True, True] + sizes[True, False] > 0
    if sizes[has_matrices, True] <= sizes[has_matrices, False]:
        return
    has_few_wide_matrices = sizes[True, False] < sizes[True, True] // 100
    for name, tensor in tensors.items():
        if tensor.storage == "F32" and holds_floats(tensor) and (len(tensor.shape) < 2 or has_few_wide_matrices):
            tensors[name] = replace(tensor, mark="fp32")
