"""Other tools' quantized tensors, whose codes and scales are separate entries that only their names tie together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from .._names import leaf_of, matches, module_of
from .._tensors import BITS, FP8, INTEGERS, Entry, Tensor

Tensors = dict[str, Tensor]

_WEIGHTS = "weight", "weight_packed", "qweight", "q_weight", "W_q", "codes", "trellis"
# Too loose to go by, unless there are codes beside it: ordinary layers have a `scale` or an `offset` too.
_MAY_BE_PARAMETER = "*scale*", "*zero*", "*zp", "*offset*", "*biases", "*absmax", "*quant*", "*shape", "*g_idx"
_OF_ACTIVATIONS = (
    *("input_scale*", "input_global_scale", "input_zero_point", "scale_input", "output_scale", "output_zero_point"),
    *("activation_scale", "[qkv]_scale", "[qkv]_zero_point", "kv_scale", "prob_scale"),
)
_OF_WEIGHTS = (
    *("*weight_scale*", "scale_weight", "*_scale_inv", "*_global_scale", "*_input_scale", "*_proj_scale"),
    *("*zero_point*", "qzeros", "g_idx", "weight_shape", "*absmax", "*quant_map", "SCB"),
)
# bitsandbytes may pack its codes into a float type, and a float weight may be codes that were widened.
_EVEN_BESIDE_FLOATS = "*absmax", "*quant_map", "bitsandbytes__*", "*weight_scale*", "*_scale_inv"
_LONGEST_SUFFIX = 64


@dataclass(frozen=True)
class Bundle:
    """An entry of codes, and the entries that say what the codes mean."""

    name: str
    codes: Entry
    parameters: dict[str, Entry]

    @property
    def parts(self) -> dict[str, Entry]:
        return {"codes": self.codes} | {f"parameter {name}": entry for name, entry in sorted(self.parameters.items())}

    def in_layer(self, leaf: str) -> Entry | None:
        return self.parameters.get(module_of(self.name) + leaf)


def _holds_codes(tensor: Tensor) -> bool:
    dtype = tensor.storage
    return tensor.decode is None and dtype != "BOOL" and BITS[dtype] <= (32 if dtype in INTEGERS else 8)


def is_coded_weight(tensor: Tensor) -> bool:
    """Whether it has integers or 8-bit floats, under a name that tools give to a layer's weight."""
    return leaf_of(tensor.name) in _WEIGHTS and _holds_codes(tensor)


def describes_activations(name: str) -> bool:
    """Whether it is a quantizer's parameter for a layer's input, output or cache, which says nothing of the weight."""
    return matches(leaf_of(name), *_OF_ACTIVATIONS)


def _is_quantizer_parameter(tensor: Tensor, tensors: Tensors) -> bool:
    leaf, module = leaf_of(tensor.name), module_of(tensor.name)
    if matches(leaf, *_OF_ACTIVATIONS, *_OF_WEIGHTS):
        return True
    # Beside a weight of floats, these are ordinary parameters. So is the vector that some norms call `scale`.
    is_doubtful = matches(leaf, "scales", "*_scales", "biases") or (leaf == "scale" and len(tensor.shape) == 2)
    return is_doubtful and f"{module}weight" not in tensors and f"{module}weights" not in tensors


def _extended_codes(name: str, tensors: Tensors) -> str | None:
    """`w` or `w_packed` for `w_scale`, and `weight` for `weight.absmax`."""
    for separator in re.compile("[._]").finditer(name, max(0, len(name) - _LONGEST_SUFFIX)):
        stem, suffix = name[: separator.start()], name[separator.start() :]
        if not matches(suffix, *_MAY_BE_PARAMETER):
            break
        for ending in "", "_packed", "_blocks", "_qdata", "._data":
            codes = tensors.get(stem + ending)
            if codes is None or codes.name == name or codes.decode is not None:
                continue
            if _holds_codes(codes) or matches(leaf_of(name), *_EVEN_BESIDE_FLOATS):
                return codes.name
    return None


def _find_owners(tensors: Tensors) -> dict[str, str]:
    """For each entry that goes with codes, the name of those codes."""
    weights: dict[str, str] = {}
    for name in sorted(name for name, tensor in tensors.items() if is_coded_weight(tensor)):
        weights.setdefault(module_of(name), name)
    owners = {}
    for name, tensor in tensors.items():
        if tensor.decode is not None:
            continue
        module = module_of(name)
        if codes := _extended_codes(name, tensors):
            owners[name] = codes
        elif weights.get(module, name) != name and not describes_activations(name):
            # A layer's entries all concern its weight, whatever their names. Those outside any layer need not.
            is_related = not name.endswith("bias") if module else matches(name, *_MAY_BE_PARAMETER)
            if is_related:
                owners[name] = weights[module]
    return owners


def with_companions(tensors: Tensors, weights: Iterable[Tensor]) -> set[str]:
    """The names of those weights beside which, if they were codes, other entries would be taken for parameters."""
    coded = {each.name: replace(each, storage="I8", decode=None) for each in weights}
    return coded.keys() & _find_owners(tensors | coded).values()


def gather(tensors: Tensors, read: Callable[[Bundle], Tensor | None], plain_fp8: bool) -> None:
    """Makes one tensor of each bundle that `read` understands, and marks every other entry that means nothing alone."""
    owners, bundles = _find_owners(tensors), defaultdict(list)
    for name, codes in owners.items():
        bundles[codes].append(name)
    for codes, members in bundles.items():
        # Where bundles share an entry, decoding one would take it from the other.
        is_apart = codes not in owners and not any(member in bundles for member in members)
        parameters = {member: tensors[member].parts["codes"] for member in members}
        whole = read(Bundle(codes, tensors[codes].parts["codes"], parameters)) if is_apart else None
        if whole is None:
            tensors |= {name: replace(tensors[name], mark="quantized") for name in (codes, *members)}
            continue
        tensors[codes] = whole
        for member in members:
            del tensors[member]
    for name, tensor in tensors.items():
        if not tensor.mark and tensor.decode is None and (mark := _stray_mark(tensor, tensors, plain_fp8)):
            tensors[name] = replace(tensor, mark=mark)


def _stray_mark(tensor: Tensor, tensors: Tensors, plain_fp8: bool) -> str:
    if _is_quantizer_parameter(tensor, tensors):
        return "scale"
    if tensor.storage in FP8:
        return "" if plain_fp8 else "no scale"
    return "quantized" if is_coded_weight(tensor) else ""
