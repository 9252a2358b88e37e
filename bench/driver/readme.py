"""The generated parts of README.md. They say what a user gets by default."""

from .markdown import bullets, paragraph, table
from .performance_page import PLACES, against_peers, count_of_clear_losses, count_of_losses, ranked, to_any_peer
from .results import CALL, IN_CACHE, IN_MEMORY, ISA_NAMES, Run, size_name
from .terminal import number

SHOWN = {
    "stochastic/bf16": "fp32 to bf16, stochastic",
    "stochastic/bf16_ars7": "the same with `generator::ars7`, which uses AES",
    "convert/f32_bf16": "fp32 to bf16, nearest",
    "narrow/f64_checked": "fp64 to fp32, checked for overflow",
    "dynamic/int8_tokens_4096": "`quantize_dynamic` to int8, tokens of 4,096",
    "dynamic/int4_blocks_32": "`quantize_dynamic` to int4, blocks of 32",
    "dynamic/mxfp8": "`quantize_dynamic` to MXFP8",
    "dequantize/mxfp4_bf16": "`dequantize` from MXFP4 to bf16",
    "quantize/int8": "`quantize` to int8, per tensor",
    "dequantize/int8": "`dequantize` from int8, per tensor",
    "update/adamw_stochastic": "`adam_step`: AdamW in bf16, stochastic",
}


def headlines(run: Run) -> str:
    rounding = run.row("stochastic/bf16", IN_MEMORY)
    tokens = {row.case: row.nanoseconds(row.ours) for row in run.rows if row.fixed_size}
    cached, large = (count_of_losses(ranked(run, size, to_any_peer)) for size in PLACES)
    losses = f"Another library or loop is faster in {cached} cases in cache, and in {large} from memory."
    if short := ranked(run, CALL, to_any_peer):
        losses += f" On only {CALL} elements, where fixed costs decide, one is faster in {count_of_losses(short)}."
    if to_avx2 := ranked(run, IN_MEMORY, lambda row: row.to_avx2):
        lowest = number(to_avx2[0][0])
        losses += f" From memory, AVX-512 has {count_of_clear_losses(to_avx2)}; the lowest ratio is {lowest}."
    setting = (
        f"These figures are for the defaults: the Philox generator, and the instruction set that fewbits picks, here "
        f"{ISA_NAMES[run.isa]}. They are from one thread, built by {run.compiler} at `-O2`, on this CPU: {run.cpu}."
    )
    lines = [
        f"Stochastic rounding from fp32 to bf16 does {number(rounding.ours)} billion elements a second from memory. "
        f"That is {number(rounding.to_copy_loop)} of the speed of a loop that only moves the same bytes.",
        f"Choosing a scale and quantizing one token to int8 takes {tokens['decode/token_128']:.0f} ns for 128 values "
        f"and {tokens['decode/token_4096']:.0f} ns for 4,096, argument checks included.",
        f"The C++ example above compiles in {run.compile_seconds['readme']:.1f} seconds.",
        losses,
    ]
    return f"{paragraph(setting)}\n\n{bullets(lines)}"


def speeds(run: Run) -> str:
    def cells(case: str) -> list[str]:
        cached, large = (run.row(case, size) for size in PLACES)
        figures = [cell for row in (cached, large) for cell in (number(row.ours), against_peers(row))]
        return [SHOWN[case], *figures, number(large.to_copy_loop)]

    caption = (
        f"Speeds are billions of elements a second, on {size_name(IN_CACHE)} elements in cache and "
        f"{size_name(IN_MEMORY)} from memory. A ratio is our speed divided by the other's, and a bold one is a loss. "
        "The fastest peer is named in brackets."
    )
    heading = [
        "Operation",
        "Speed in cache",
        "Ratio to peers",
        "Speed from memory",
        "Ratio to peers",
        "Ratio to copy loop",
    ]
    return f"{paragraph(caption)}\n\n{table(heading, map(cells, SHOWN))}"


def parts(run: Run) -> dict[str, str]:
    return {make.__name__: make(run) for make in (headlines, speeds)}
