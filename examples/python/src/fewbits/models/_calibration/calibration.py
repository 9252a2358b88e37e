"""The pipeline's `Calibrator`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial

import torch

from ..._errors import Error
from .._encodings import Rounded
from .._folder.plan import stored_tensor
from .._folder.source import Folder
from .._gguf.source import Gguf
from .._loader.loading import VERSION, failing_as
from .._loader.text import excerpts, language_kind, passages, read_text
from .._names import module_of
from .._options import CALIBRATION_TOKENS, Options
from .._plan import Conversion
from .._weighting import Weighting
from . import factors
from .blueprints import blueprint_class
from .lockstep import Lockstep
from .paging import PagedModel
from .places import Place, places_of
from .sampling import sample, what_fits
from .statistics import Moments, Recorder

# What may become of a matrix in place of compensation, as the report says it.
_UNREACHED = "that text does not reach: plain rounding"
_CHANGED = "that Transformers changes as it loads them: plain rounding"
_FEW_TOKENS = "that saw too few tokens: plain rounding"
_SINGULAR = "with singular statistics: searched scales only"
_RUNS_ON = "whose blocks cross rows: searched scales only"

_Use = tuple[Place, torch.Tensor]
_Uses = dict[Moments, list[_Use]]


def _device(name: str | None) -> torch.device:
    with failing_as(f"--device: PyTorch cannot use '{name or 'its GPU'}'"):
        chosen = name or torch.accelerator.current_accelerator(check_available=True) or "cpu"
        probe = torch.ones(1, device=chosen)
        probe.item()
    return probe.device


@contextmanager
def _own_modes(device: torch.device, threads: int | None) -> Iterator[None]:
    """Under a caller's inference mode or autocast, the products would not be seen to take the weights."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_num_threads(before)


class Calibration:
    """Raises `Error` at once on a bad text, and on a model that Transformers cannot build or that takes no text."""

    def __init__(self, source: Folder | Gguf, options: Options) -> None:
        self._options, self._tokens = options, options.tokens or CALIBRATION_TOKENS
        self._device = _device(options.device)
        encoding = options.encoding or "utf-8-sig"
        text = None if options.text is None else excerpts(read_text(options.text, encoding), self._tokens)
        self._modes = partial(_own_modes, self._device, options.threads)
        kind = blueprint_class(source)
        with self._modes(), failing_as(f"--calibrate runs the model in {VERSION}, which cannot build it{kind.advice}"):
            self._blueprint = kind(source, options.trust_remote_code)
            model, tokenizer = self._blueprint.build(torch.float32), self._blueprint.tokenizer
            if tokenizer is None or model.main_input_name != "input_ids":
                raise Error("--calibrate needs a model that reads text: this has no tokenizer, or takes other input")
            self._passages: list[torch.Tensor] = []
            if text is not None:
                self._passages = passages(model, tokenizer, text, self._tokens)
            elif language_kind(model, tokenizer) == "causal":
                what_fits(self._blueprint, self._device, options.max_memory)  # to refuse before the check
            else:
                raise Error(f"a {type(model).__name__} cannot sample a text: give it one, as in --calibrate my.txt")
            self._paged = PagedModel(self._blueprint, torch.float32, self._device, experts_implementation="eager")
        if (count := sum(map(len, self._passages)) or self._tokens) < factors.LEAST_TOKENS:
            raise Error(f"--calibrate needs at least {factors.LEAST_TOKENS} tokens, and has {count}")
        if self._passages and (new := round(count * self._novelty)) < factors.LEAST_TOKENS:
            raise Error(
                f"'{options.text}' repeats itself: {new} tokens are new, and --calibrate needs {factors.LEAST_TOKENS}"
            )
        self._matrices = self._dead_columns = 0
        self._fallbacks: Counter[str] = Counter()

    @cached_property
    def _novelty(self) -> float:
        return factors.novelty(self._passages)

    def takes(self, conversion: Conversion) -> bool:
        if conversion.encoding is None or isinstance(conversion.encoding, Rounded):
            return False
        # An embedding's rows are looked up, even if a head is tied to it.
        targets = self._paged.targets[stored_tensor(conversion.source).name]
        owners = (self._paged.model.get_submodule(module_of(target).removesuffix(".")) for target in targets)
        return not any(isinstance(owner, torch.nn.Embedding) for owner in owners)

    def batches(self, conversions: list[Conversion]) -> Generator[list[Conversion], None, None]:
        if not conversions:
            raise Error("--calibrate finds no layer that is to be quantized")
        if not self._passages:
            with self._modes():
                self._passages = sample(self._blueprint, self._tokens, self._device, self._options.max_memory)
        return self._block_by_block({each: places_of(each, self._paged.targets) for each in conversions})

    def _block_by_block(self, waiting: dict[Conversion, list[Place]]) -> Generator[list[Conversion], None, None]:
        self._matrices = sum(map(len, waiting.values()))
        with self._modes(), closing(Lockstep(self._paged, self._passages)) as lockstep:
            while lockstep and waiting:
                with failing_as(f"--calibrate cannot run the model on text alone, on {self._device}"):
                    batch, uses = self._run_block(lockstep, waiting)
                    # Before the factors take their memory.
                    self._paged.unload()
                    self._weigh(batch, uses)
                yield batch
                for each in batch:
                    assert each.encoding is not None
                    each.encoding.weightings = ()
        for place in (place for places in waiting.values() for place in places):
            self._fallbacks[_UNREACHED if place.expert is None else _FEW_TOKENS] += 1
        if self._fallbacks.total() == self._matrices:
            causes = (note.partition(":")[0] for note in self._fallback_notes())
            raise Error(f"--calibrate could compensate no layer: there are {' and '.join(causes)}")
        yield list(waiting)

    def _run_block(self, lockstep: Lockstep, waiting: dict[Conversion, list[Place]]) -> tuple[list[Conversion], _Uses]:
        """Takes from `waiting` the tensors that were multiplied. Each matrix is given with its columns' places."""
        lockstep.load_next()
        present = self._paged.present()
        nearby = [place for places in waiting.values() if present.keys() & places[0].targets for place in places]
        recorder = Recorder((held for place in nearby for held in place.among(present)), self._paged.is_absent)
        with recorder:
            lockstep.advance()
        seen = {place: recorder.found_for(place.among(present)) for place in nearby}
        batch = list(dict.fromkeys(place.conversion for place, found in seen.items() if found))
        uses: _Uses = defaultdict(list)
        for place in (place for each in batch for place in waiting.pop(each)):
            found = seen[place]
            if found is None or found.moments.count < factors.LEAST_TOKENS:
                self._fallbacks[_FEW_TOKENS] += 1
            elif (columns := place.columns_in(found.matrix)) is None:
                self._fallbacks[_CHANGED] += 1
            else:
                uses[found.moments].append((place, columns))
        return batch, uses

    def _weigh(self, batch: list[Conversion], uses: _Uses) -> None:
        chosen: dict[tuple[Conversion, int], Weighting] = {}
        while uses:
            moments, users = uses.popitem()
            mean = moments.mean()
            if not mean.diagonal().isfinite().all():
                name = users[0][0].conversion.source.name
                raise Error(f"the inputs of '{name}' are not finite: a tensor before it may hold NaN or infinity")
            if all(place.expert is None for place, _ in users):
                factors.add_first_tokens(mean, moments.firsts)
            dead_columns = factors.damp(mean, moments.count * self._novelty)
            self._dead_columns += len(users) * dead_columns
            chosen |= {(place.conversion, place.number): found for place, found in self._weightings(mean, users)}
        for each in batch:
            assert each.encoding is not None
            numbers = range(each.source.size // (each.source.shape[-1] * each.source.shape[-2]))
            each.encoding.weightings = [chosen.get((each, number)) for number in numbers]

    def _weightings(self, damped: torch.Tensor, users: list[_Use]) -> Iterator[tuple[Place, Weighting]]:
        """Matrices with the same inputs share a factor, unless their columns or their groups differ."""
        shared: dict[tuple[int | None, ...], Weighting] = {}
        for place, columns in users:
            encoding = place.conversion.encoding
            assert encoding is not None
            if (key := (encoding.short_group, *columns.tolist())) not in shared:
                shared[key] = factors.factored(damped, columns, encoding.short_group)
            found = shared[key]
            if found.factor is None or not encoding.can_compensate:
                self._fallbacks[_SINGULAR if found.factor is None else _RUNS_ON] += 1
                found = Weighting(found.importance)
            yield place, found

    def _fallback_notes(self) -> list[str]:
        return [
            f"{count} {'matrix' if count == 1 else 'matrices'} {fate}"
            for fate, count in sorted(self._fallbacks.items())
        ]

    def notes(self) -> list[str]:
        text = f"of '{self._options.text}'" if self._options.text else "that the model sampled"
        compensated = self._matrices - self._fallbacks.total()
        lead = f"Calibrated on {sum(map(len, self._passages))} tokens {text}, on {self._device}"
        notes = [f"{lead}: compensated {compensated} of {self._matrices} matrices", *self._fallback_notes()]
        if self._dead_columns:
            notes.append(f"Columns whose inputs were all zero, rounded to nearest: {self._dead_columns}")
        return notes
