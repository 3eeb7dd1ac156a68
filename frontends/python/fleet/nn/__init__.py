from fleet._core.optimizers.clips import GradientClipByGlobalNorm as ClipGradByGlobalNorm
from fleet._core.optimizers.clips import GradientClipByNorm as ClipGradByNorm
from fleet._core.optimizers.clips import GradientClipByValue as ClipGradByValue
from fleet.nn import functional, initializer
