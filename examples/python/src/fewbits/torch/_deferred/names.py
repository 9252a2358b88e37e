"""Which deferred tensors a module holds, and their names, from which their random streams follow."""

import inspect
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from traceback import walk_stack
from typing import Any

from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from ..._errors import Error
from .draws import Label, Source
from .nodes import ancestors
from .storage import Record, record_of
from .tensor import Deferred


def deferred_parts(x: Tensor) -> list[Deferred]:
    """`x`, or what it wraps, as a DTensor wraps its shard."""
    if hasattr(x, "__tensor_flatten__"):
        inner = [getattr(x, name) for name in x.__tensor_flatten__()[0]]
        return [part for each in inner if isinstance(each, Tensor) for part in deferred_parts(each)]
    return [x] if isinstance(x, Deferred) else []


def _attributes(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Tensors that are plain attributes, or in their lists, tuples and dictionaries."""
    waiting: list[tuple[str, Any]] = [(prefix, vars(each)) for prefix, each in module.named_modules()]
    seen = set()
    for name, item in waiting:  # which grows
        if isinstance(item, Tensor):
            yield name, item
        elif isinstance(item, dict | list | tuple) and item and id(item) not in seen:
            seen.add(id(item))
            # Another kind of key may be printed with its address, which differs between ranks.
            keyed = isinstance(item, dict) and all(isinstance(key, str | int) for key in item)
            members = item.values() if isinstance(item, dict) else item
            pairs = zip(item, members, strict=True) if keyed else enumerate(members)
            waiting += [(f"{name}.{key}" if name else str(key), member) for key, member in pairs]


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters, buffers and other tensors, each under the first of its names."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, x in (*module.named_parameters(), *module.named_buffers(), *_attributes(module)):
        first.setdefault(id(x), (name, x))
    return dict(first.values())


def parts_of(tensors: dict[str, Tensor]) -> list[Deferred]:
    return [part for x in tensors.values() for part in deferred_parts(x)]


def _sources(x: Deferred) -> set[Source]:
    content = record_of(x).content
    return {node.source for node in ancestors(content) if node.source is not None} if content.may_be_random else set()


def give_names(tensors: dict[str, Tensor]) -> None:
    """Labels each storage, and names its random streams. A stream that several share goes by the oldest of them."""
    parts = [(name, part) for name, x in tensors.items() for part in deferred_parts(x)]
    labels = {name: Label(name) for name, _ in parts}
    labelled: set[Record] = set()
    owners: dict[Source, str] = {}
    for name, part in sorted(parts, key=lambda pair: record_of(pair[1]).serial):
        if (record := record_of(part)) in labelled:
            continue
        labelled.add(record)
        record.label = labels[name]
        for source in sorted(_sources(part), key=lambda source: source.serial):
            if source not in owners:
                owners[source] = name
                record.label.adopt(source)
            elif any(isinstance(tensors[each], DTensor) for each in (name, owners[source])):
                # Sharding makes the storages anew, and an empty shard has no stream, so ranks would disagree.
                raise Error(
                    f"fewbits: {name} and {owners[source]} share random values, and were sharded before they had their "
                    "names. Build the whole module with one deferred_init, and shard what that returns"
                )


def have_clashing_names(tensors: dict[str, Tensor]) -> bool:
    """Parts that were deferred one by one may each have a "weight", and would get the same values."""
    sources = {source for part in parts_of(tensors) for source in _sources(part)}
    return len({source.name for source in sources}) < len(sources)


def note_sharing(tensors: dict[str, Tensor]) -> None:
    """Marks the storages that several of the tensors lie in, which must stay one when they are real."""
    parts = {id(part): part for part in parts_of(tensors)}
    for record, count in Counter(map(record_of, parts.values())).items():
        record.is_shared |= count > 1


def _in_sight() -> Iterator[tuple[str, Tensor]]:
    """The tensors of the modules that are being built, from the outermost, and then the variables of their methods."""
    callers = (frame for frame, _ in walk_stack(inspect.currentframe()))
    frames = list(takewhile(lambda frame: frame.f_code.co_name != "deferred_init", callers))[::-1]
    scopes = [each.f_locals for each in frames if not each.f_globals.get("__name__", "").startswith("fewbits.")]
    for item in (item for scope in scopes for item in scope.values()):
        if isinstance(item, nn.Module) and "_modules" in vars(item):
            yield from ((f"{name} of {type(item).__name__}", x) for name, x in named_tensors(item).items())
    yield from ((name, item) for scope in scopes for name, item in scope.items() if isinstance(item, Tensor))


def describe(x: Tensor) -> str:
    """For a message. Inside a constructor nothing has its name yet, so this looks through the calls in progress."""
    if isinstance(x, Deferred) and (label := record_of(x).label) is not None:
        return label.name
    sources = _sources(x) if isinstance(x, Deferred) else set()
    for name, other in _in_sight():
        if any(other is each for each in (x, x._base)) or (isinstance(other, Deferred) and sources & _sources(other)):
            return name
    return f"a tensor of shape {tuple(x.shape)}"
