"""What a run measures, and its JSON form. Speeds are billions of elements a second."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

KI = 1 << 10
MI = 1 << 20
CALL = 64
IN_CACHE = 128 * KI
LARGEST_CACHED = 4 * MI
IN_MEMORY = 64 * MI
HUGE = 640 * MI

# Every call on 64 elements is compared with this one, which has neither an array of scales nor draws.
SIMPLE_CALL = "quantize/int8"

ISA_NAMES = {"avx512": "AVX-512", "avx2": "AVX2", "neon": "NEON", "scalar": "scalar"}

HAND_LOOP = "hand loop"
NEAREST_ADAMW = "PyTorch nearest"
# These peers show what is within reach. They are always timed, and are reported beside the fastest of the others.
REFERENCE_PEERS = (HAND_LOOP, NEAREST_ADAMW)


def size_name(size: int) -> str:
    for unit, name in ((MI, "Mi"), (KI, "Ki")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return str(size)


@dataclass
class Row:
    """One case at one size. Everything in a row was timed alternately."""

    case: str
    size: int
    kind: str
    # Whether the case has only this size, and so is reported as the time of a call.
    fixed_size: bool = False
    ours: float = 0.0
    copy_loop: float = 0.0
    copy_loop_tuning: str = ""
    # In a run on AVX-512, the speed of the same call with our AVX2 kernels.
    ours_avx2: float | None = None
    # The speed of the simpler case that this one is compared with.
    baseline: float | None = None
    baseline_name: str = ""
    peers: dict[str, float] = field(default_factory=dict)
    # Peers that are left out, with the reason: an error, or another result than ours.
    rejected: dict[str, str] = field(default_factory=dict)
    # Peers that were not timed at this size, because even in cache they were slower than the fastest one here
    # or, after a full run's first build, had under a tenth of our speed.
    too_slow: list[str] = field(default_factory=list)
    stack_bytes: int | None = None
    # With --against: that commit's speed, and why it is missing or gives another result.
    earlier: float | None = None
    earlier_remark: str = ""

    @property
    def fastest_peer(self) -> str | None:
        return max(
            (name for name in self.peers if name not in REFERENCE_PEERS), key=self.peers.__getitem__, default=None
        )

    @property
    def shown_peers(self) -> list[str]:
        return [name for name in (self.fastest_peer, *REFERENCE_PEERS) if name and name in self.peers]

    def to_named(self, peer: str | None) -> float | None:
        return self.ours / self.peers[peer] if peer and peer in self.peers else None

    def nanoseconds(self, speed: float) -> float:
        return self.size / speed

    @property
    def to_peer(self) -> float | None:
        return self.to_named(self.fastest_peer)

    @property
    def to_copy_loop(self) -> float:
        return self.ours / self.copy_loop

    @property
    def to_avx2(self) -> float | None:
        return self.ours / self.ours_avx2 if self.ours_avx2 else None

    @property
    def to_earlier(self) -> float | None:
        return self.ours / self.earlier if self.earlier else None

    @property
    def to_baseline(self) -> float | None:
        return self.ours / self.baseline if self.baseline else None


@dataclass
class Run:
    """One compiler on one instruction set."""

    compiler: str
    isa: str
    compiler_version: str = ""
    cpu: str = ""
    # The instruction set that calls use by default on that CPU.
    default_isa: str = ""
    command: str = ""
    # The commit given to --against.
    earlier_commit: str = ""
    # The SIMD sets of this architecture that could not be timed.
    absent_isas: list[str] = field(default_factory=list)
    # How many cores other processes kept busy, on average, if the system tells.
    other_load: float | None = None
    # Each peer's version, or why it did not run.
    peers: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    allocator_symbols: list[str] = field(default_factory=list)
    # With --publish, the first run has the tables of the other benchmarks: see scripts.py.
    script_tables: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.compiler}, {ISA_NAMES[self.isa]}"

    @property
    def was_disturbed(self) -> bool:
        return (self.other_load or 0) > 0.25

    def find(self, case: str, size: int) -> Row | None:
        return next((row for row in self.rows if (row.case, row.size) == (case, size)), None)

    def row(self, case: str, size: int) -> Row:
        if found := self.find(case, size):
            return found
        raise SystemExit(f"The run with {self.title} lacks {case} at {size_name(size)}.")


def save(runs: list[Run], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([asdict(run) for run in runs], indent=1) + "\n")


def load(path: Path) -> list[Run]:
    try:
        return [Run(**{**run, "rows": [Row(**row) for row in run["rows"]]}) for run in json.loads(path.read_text())]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise SystemExit(f"{path} cannot be read as a result of bench/run: {error}") from error
