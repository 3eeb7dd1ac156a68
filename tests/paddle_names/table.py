"""Writes docs/reference/paddle-names.md from the cases and from paddle_names.txt.

    build/venv/bin/python tests/paddle_names/table.py

With Paddle's Python, it first renews paddle_names.txt from the `__all__` of each module.
"""

import importlib
import textwrap
from importlib.util import find_spec

from case_registry import FOLDER, ROOT, all_cases

PAGE = ROOT / "docs/reference/paddle-names.md"
NAMES = FOLDER / "paddle_names.txt"
IN_TOTAL = [
    "paddle",
    "paddle.nn",
    "paddle.nn.functional",
    "paddle.static",
    "paddle.static.nn",
    "paddle.optimizer",
    "paddle.io",
    "paddle.metric",
    "paddle.distributed.fleet",
]
OTHERS = ["paddle.optimizer.lr", "paddle.nn.initializer", "paddle.distributed"]
LEFT_OUT = {
    "Dynamic mode: Paddle refuses it in static mode": """
        DataParallel LazyGuard as_strided cauchy_ geometric_ grad normal_ optimizer.LBFGS tolist
        unfold view view_as""",
    "Dynamic mode: its switch, and its class of tensors": "disable_static Tensor",
    "Dynamic mode: it has no effect on a static program": """
        enable_grad is_grad_enabled no_grad set_grad_enabled""",
    "Complex numbers: it takes or gives only those": """
        as_complex as_real complex complex128 complex64 imag polar real""",
    "Other accelerators: IPUs and XPUs": """
        static.IpuCompiledProgram static.IpuStrategy static.ipu_shard_guard static.set_ipu_shard
        static.xpu_places""",
}
INTRODUCTION = """\
# Paddle's names

<!-- tests/paddle_names/table.py writes this page. -->

This page counts the names in `__all__` of the modules of Paddle 2.6.2. A name counts only if
[a test](../../tests/paddle_names/README.md) compares it with Paddle, and an op in value and
gradient. Where Fleet [deviates](paddle.md#deviations), the test compares it with PyTorch. A name
that counts may still refuse some of its arguments, and then says so.
"""


def public_names():
    modules = {module: [] for module in IN_TOTAL + OTHERS}
    for path in NAMES.read_text().split():
        modules[path.rpartition(".")[0]].append(path)
    return modules


def left_out_names():
    return {f"paddle.{name}" for names in LEFT_OUT.values() for name in names.split()}


def compared_names():
    return {name for case in all_cases() for name in case.names}


def count(modules):
    """How many names of these modules are compared, are wanted, and are left out."""
    names = {name for module, own in public_names().items() if module in modules for name in own}
    wanted = names - left_out_names()
    return len(wanted & compared_names()), len(wanted), len(names - wanted)


def row(title, modules):
    compared, wanted, left_out = count(modules)
    return f"| {title} | {compared} | {wanted} | {100 * compared // wanted}% | {left_out} |"


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def page():
    head = ["| Module | Compared | Of | Share | Left out |", "|---|--:|--:|--:|--:|"]
    lines = [INTRODUCTION, *head, *(row(f"`{module}`", [module]) for module in IN_TOTAL)]
    lines += [row("**Together**", IN_TOTAL), "", "These modules are not in that total.", ""]
    lines += [*head, *(row(f"`{module}`", [module]) for module in OTHERS)]
    lines += ["", "## Names that do not count", "", "Fleet lacks these, or no test compares them."]
    settled = compared_names() | left_out_names()
    for module, names in public_names().items():
        if missing := [name.rpartition(".")[2] for name in names if name not in settled]:
            lines += ["", textwrap.fill(f"**`{module}`:** {listed(missing)}.", 100)]
    lines += [
        "",
        "## Names that are left out",
        "",
        "| Reason | Names, under `paddle` |",
        "|---|---|",
    ]
    lines += [f"| {reason} | {listed(names.split())} |" for reason, names in LEFT_OUT.items()]
    lines += ["", "The other in-place functions, such as `abs_`, run in Paddle's static mode too."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if find_spec("paddle"):
        exported = {module: importlib.import_module(module).__all__ for module in IN_TOTAL + OTHERS}
        paths = [
            f"{module}.{name}" for module in exported for name in sorted(set(exported[module]))
        ]
        NAMES.write_text("\n".join(paths) + "\n")
    PAGE.write_text(page())
    print(row("Together", IN_TOTAL))
