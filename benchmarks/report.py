"""Results as Markdown tables, for the terminal and for the manual alike."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from benchmarks.results import Cell, Conditions, Figure, SuiteResult, Target

# Above this share of the cores in use by other programs, figures say little about the product.
BUSY = 0.15


def number(value: float) -> str:
    """Three significant digits, but never fewer than the whole part."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    return number(value) + {"x": "\N{MULTIPLICATION SIGN}", "%": "%"}.get(unit, f" {unit}")


def plain(text: str) -> str:
    """Text from a failed process, made harmless to a table and to a terminal."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.replace("|", "\\|").replace("<", "\\<")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(cell: Cell) -> str:
    if cell.median is None:
        return "failed" if cell.failed else cell.absent or ""
    if len(cell.samples) == 1:
        return number(cell.median)
    return f"{number(cell.median)} ({number(min(cell.samples))} to {number(max(cell.samples))})"


def figure_table(figures: Sequence[Figure]) -> str:
    """A column for each figure, and a row for each subject that any of them has."""
    subjects = dict.fromkeys(name for figure in figures for name in figure.cells)
    header = ["", *(f"{figure.name} ({figure.unit})" for figure in figures)]
    rows = ([name, *(_cell(each.cells.get(name, Cell())) for each in figures)] for name in subjects)
    return table(header, rows)


def failures(figures: Sequence[Figure]) -> list[str]:
    cells = (each for figure in figures for each in figure.cells.items())
    return list({f"{name} failed: {plain(cell.failed)}": 0 for name, cell in cells if cell.failed})


def figure_tables(figures: Sequence[Figure]) -> list[str]:
    """Neighbouring figures with the same subjects share a table. Failures follow, with causes."""
    groups = groupby(figures, key=lambda figure: list(figure.cells))
    return [*(figure_table(list(group)) for _, group in groups), *failures(figures)]


def _target_row(target: Target) -> list[str]:
    measured = "no figure" if target.value is None else quantity(target.value, target.unit)
    return [
        target.what,
        f"{target.relation} {quantity(target.bound, target.unit)}",
        f"{measured} ({target.note})" if target.note else measured,
        target.verdict if target.verdict == "met" else f"**{target.verdict}**",
    ]


def target_table(suites: Iterable[SuiteResult]) -> str:
    rows = []
    for suite in suites:
        rows += [_target_row(target) for target in suite.targets]
        if suite.failed:
            rows.append([suite.title, "", "no figure", "**failed**"])
    return table(["What", "Target", "Measured", "Verdict"], rows)


def caveats(conditions: Conditions) -> list[str]:
    """Why these figures should not be published, if they should not."""
    found = []
    if conditions.scale < 1:
        found.append(f"run at {conditions.scale:g} of its size")
    if conditions.busy > BUSY:
        found.append(f"other programs were using {conditions.busy:.0%} of the machine")
    return found


def suite_section(name: str, suite: SuiteResult) -> str:
    conditions = suite.conditions
    facts = [f"Suite `{name}`", f"{conditions.seconds:.0f} s", *caveats(conditions)]
    body = [f"Failed: {plain(suite.failed)}"] if suite.failed else figure_tables(suite.figures)
    return "\n\n".join([f"### {suite.title}", *body, "; ".join(facts) + "."])
