"""Prints the Markdown tables of a results.json of compare.py, and draws their chart."""

import argparse
import statistics
from pathlib import Path

from measuring import FLEET, median_and_range, table_row
from results import Outcome, Record, Results
from workloads import MAIN_WORKLOADS, WORKLOADS

COLOURS = {FLEET: "#0b62d6", "PyTorch": "#e8743b", "JAX": "#19a979", "Paddle": "#945ecf"}


def markdown(heads: list[str], texts: int, rows: list[list[str]]) -> str:
    """The first `texts` columns are aligned to the left."""
    rule = "|" + "---|" * texts + "--:|" * (len(heads) - texts)
    padded = [row + [""] * (len(heads) - len(row)) for row in rows]
    return "\n".join([table_row(heads), rule, *map(table_row, padded)])


def cells_of(record: Record, best: Record | None) -> list[str]:
    name = f"**{FLEET}**" if record.name == FLEET else record.name
    if not record.is_timed:
        return [name, f"**{record.failure}**"]
    median, spread = median_and_range(record.rounds_ms, ".1f" if record.ms < 100 else ".0f")
    return [
        name,
        median,
        spread if len(record.rounds_ms) > 1 else "one round",
        f"{best.ms / record.ms:.2f}x" if best else "",
        f"{record.peak_mib:.0f}",
        "" if record.cold_first_step_s is None else f"{record.cold_first_step_s:.2f}",
        f"{statistics.median(record.first_steps_s):.2f}" if record.framework == FLEET else "",
        "" if record.loss_error is None else f"{record.loss_error:.0e}",
    ]


def contenders_table(results: Results) -> str:
    heads = ["Workload", "Run", "ms per step", "Range", "Speed-up", "Peak RSS, MiB"]
    heads += ["Cold first step, s", "Warm, s", "Loss differs by"]
    rows = [
        ["" if number else WORKLOADS[name].title, *cells_of(record, outcome.fastest())]
        for name, outcome in results.outcomes.items()
        for number, record in enumerate(outcome.records)
    ]
    return markdown(heads, 2, rows)


def floor_cells(outcome: Outcome) -> list[str]:
    times = [floor.products_ms for floor in outcome.floors]
    products = statistics.median(times)
    update = statistics.median(floor.update_ms for floor in outcome.floors)
    return [
        f"{outcome.fleet.ms:.1f}",
        *median_and_range(times, ".1f"),
        f"{update:.2f}",
        f"{statistics.median(floor.update_gb_per_s for floor in outcome.floors):.0f}",
        f"{outcome.fleet.ms / products:.2f}",
        f"{outcome.fleet.ms / (products + update):.2f}",
    ]


def floor_table(results: Results) -> str:
    heads = ["Workload", "Fleet, ms", "Floor, ms", "Range", "Optimizer's traffic, ms", "At GB/s"]
    heads += ["Fleet / floor", "Fleet / (floor + traffic)"]
    rows = [
        [WORKLOADS[name].title, *floor_cells(outcome)]
        for name, outcome in results.outcomes.items()
        if outcome.floors
    ]
    return markdown(heads, 1, rows) if rows else ""


def means(results: Results) -> str:
    speed_ups, memory = {}, {}
    for name, outcome in results.outcomes.items():
        if name in MAIN_WORKLOADS and (best := outcome.fastest()):
            speed_ups[WORKLOADS[name].title] = best.ms / outcome.fleet.ms
        if name in MAIN_WORKLOADS and (torch := outcome.fastest("PyTorch")):
            memory[WORKLOADS[name].title] = outcome.fleet.peak_mib / torch.peak_mib
    claims = {
        "Fleet's speed-up over the fastest peer": speed_ups,
        "Fleet's peak RSS over that of PyTorch's fastest variant": memory,
    }
    return "\n".join(
        f"- {claim}: **{statistics.geometric_mean(ratios.values()):.2f}x**, the geometric mean of "
        f"{', '.join(f'{title} {ratio:.2f}' for title, ratio in ratios.items())}."
        for claim, ratios in claims.items()
        if ratios
    )


def text(results: Results) -> str:
    parts = [contenders_table(results), floor_table(results), means(results)]
    return "\n\n".join(filter(None, [*parts, "\n".join(results.notes)])) + "\n"


def draw(results: Results, path: Path) -> None:
    """Each framework's fastest variant, with its range. Writes nothing if no peer was timed."""
    # Imported late: a child's peak RSS starts from its parent's.
    import matplotlib
    from matplotlib.figure import Figure

    shown = [
        (key, each, best) for key, each in results.outcomes.items() if (best := each.fastest())
    ]
    if not shown:
        return
    figure = Figure(figsize=(max(4.5, 1.2 * len(shown)), 3), layout="constrained")
    axes, width, legend = figure.subplots(), 0.8 / len(COLOURS), {}
    for place, (_, outcome, best) in enumerate(shown):
        for number, (framework, colour) in enumerate(COLOURS.items()):
            if record := outcome.fleet if framework == FLEET else outcome.fastest(framework):
                speed = best.ms / record.ms
                slowest, fastest = best.ms / max(record.rounds_ms), best.ms / min(record.rounds_ms)
                spread = [[speed - slowest], [fastest - speed]]
                middle = place - 0.4 + (number + 0.5) * width
                legend[framework] = axes.bar(middle, speed, width, color=colour, yerr=spread)
        axes.bar_label(legend[FLEET], fmt="%.1fx", padding=2)
    axes.axhline(1, color="grey", linewidth=0.6, zorder=0)
    axes.set_xticks(range(len(shown)), [WORKLOADS[name].title for name, _, _ in shown])
    axes.set_ylabel("Speed over the fastest peer's")
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": FLEET}):
        figure.savefig(path, format="svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()
    if not args.results.is_file():
        parser.error(f"{args.results} does not exist")
    results = Results.load(args.results)
    print(text(results), end="")
    if args.chart:
        draw(results, args.chart)


if __name__ == "__main__":
    main()
