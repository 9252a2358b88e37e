"""Writes one run's figures into the README, the performance page and their chart."""

from . import build, chart, markdown, performance_page, readme
from .results import Run


def objection(runs: list[Run], even_if_disturbed: bool) -> str | None:
    if not runs or not runs[0].script_tables:
        return "that needs a run that was made with --publish"
    if not chart.can_draw(runs[0]):
        return "that needs peers, the sizes 128Ki and 64Mi, and matplotlib"
    if runs[0].isa != runs[0].default_isa:
        return f"the first instruction set must be the default one, {runs[0].default_isa}"
    if any(run.was_disturbed for run in runs) and not even_if_disturbed:
        return "other processes disturbed the run; see --even-if-disturbed"
    return None


def publish(runs: list[Run], even_if_disturbed: bool) -> None:
    if reason := objection(runs, even_if_disturbed):
        raise SystemExit(f"Nothing was published: {reason}.")
    markdown.rewrite({build.README: readme.parts(runs[0]), performance_page.PAGE: performance_page.parts(runs)})
    chart.draw(runs[0], performance_page.PAGE.with_name("speed.svg"))
