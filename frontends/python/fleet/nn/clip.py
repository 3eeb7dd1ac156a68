"""Clips of gradients. As in Paddle, a limit may be the text of a number."""

from fleet._core.optimizers import GradientClip, clips


def ClipGradByGlobalNorm(clip_norm: float) -> GradientClip:  # noqa: N802
    return clips.GradientClipByGlobalNorm(float(clip_norm))


def ClipGradByNorm(clip_norm: float) -> GradientClip:  # noqa: N802
    return clips.GradientClipByNorm(float(clip_norm))


def ClipGradByValue(max: float, min: float | None = None) -> GradientClip:  # noqa: N802
    return clips.GradientClipByValue(float(max), None if min is None else float(min))
