"""Clipping of gradients."""

from collections.abc import Iterable

from fleet._core import Program, Variable, default_main_program
from fleet._core.optimizers import GradientClip, clips
from fleet._core.optimizers.clips import (
    GradientClipByGlobalNorm,
    GradientClipByNorm,
    GradientClipByValue,
)
from fleet._names import names_of
from fleet.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue


def set_gradient_clip(
    clip: GradientClip,
    param_list: Iterable[Variable | str] | None = None,
    program: Program | None = None,
) -> None:
    """Gives some or all of the parameters so far a clip, for an optimizer that has none."""
    if not isinstance(clip, GradientClip):
        raise TypeError(f"clip must be a clip such as ClipGradByNorm, not {clip!r}")
    names = None if param_list is None else names_of(param_list)
    clips.set_gradient_clip(clip, names, program or default_main_program())
