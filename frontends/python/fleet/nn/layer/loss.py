"""The losses."""

from collections.abc import Callable
from typing import Any

from fleet._core import Variable
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.layer.applied import Applied, Name
from fleet.nn.layer.layers import Layer, wrong


class BCELoss(Applied):
    def __init__(
        self, weight: Variable | None = None, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(functional.binary_cross_entropy, locals())


class BCEWithLogitsLoss(Applied):
    def __init__(
        self,
        weight: Variable | None = None,
        reduction: str = "mean",
        pos_weight: Variable | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(functional.binary_cross_entropy_with_logits, locals())


class CosineEmbeddingLoss(Applied):
    def __init__(self, margin: float = 0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(functional.cosine_embedding_loss, locals())


class CrossEntropyLoss(Applied):
    def __init__(
        self,
        weight: Variable | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: Name = None,
    ) -> None:
        super().__init__(functional.cross_entropy, locals())


class CTCLoss(Applied):
    def __init__(self, blank: int = 0, reduction: str = "mean") -> None:
        super().__init__(functional.ctc_loss, locals())

    def forward(
        self,
        log_probs: Variable,
        labels: Variable,
        input_lengths: Variable,
        label_lengths: Variable,
        norm_by_times: bool = False,
    ) -> Any:
        return super().forward(
            log_probs, labels, input_lengths, label_lengths, norm_by_times=norm_by_times
        )


class GaussianNLLLoss(Applied):
    def __init__(
        self, full: bool = False, epsilon: float = 1e-6, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(functional.gaussian_nll_loss, locals())


class HingeEmbeddingLoss(Applied):
    def __init__(self, margin: float = 1.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(functional.hinge_embedding_loss, locals())


class KLDivLoss(Applied):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(functional.kl_div, locals())


class L1Loss(Applied):
    def __init__(self, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(functional.l1_loss, locals())


class MarginRankingLoss(Applied):
    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(functional.margin_ranking_loss, locals())


class MSELoss(Applied):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(functional.mse_loss, locals())


class MultiLabelSoftMarginLoss(Applied):
    def __init__(
        self, weight: Variable | None = None, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(functional.multi_label_soft_margin_loss, locals())


class MultiMarginLoss(Applied):
    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Variable | None = None,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.multi_margin_loss, locals())


class NLLLoss(Applied):
    def __init__(
        self,
        weight: Variable | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.nll_loss, locals())


class PoissonNLLLoss(Applied):
    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-8,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.poisson_nll_loss, locals())


class RNNTLoss(Applied):
    def __init__(
        self,
        blank: int = 0,
        fastemit_lambda: float = 0.001,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.rnnt_loss, locals())


class SmoothL1Loss(Applied):
    def __init__(self, reduction: str = "mean", delta: float = 1.0, name: Name = None) -> None:
        super().__init__(functional.smooth_l1_loss, locals())


class SoftMarginLoss(Applied):
    def __init__(self, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(functional.soft_margin_loss, locals())


class TripletMarginLoss(Applied):
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.triplet_margin_loss, locals())


class TripletMarginWithDistanceLoss(Applied):
    def __init__(
        self,
        distance_function: Callable[..., Variable] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(functional.triplet_margin_with_distance_loss, locals())


class HSigmoidLoss(Layer):
    """The hierarchical sigmoid, over a complete binary tree or, if `is_custom`, given paths."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__()
        if num_classes < 2 and not is_custom:
            raise wrong(f"HSigmoidLoss needs 2 or more classes, not {num_classes}")
        self._num_classes, self._is_sparse, self._name = num_classes, is_sparse and is_custom, name
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Variable,
        label: Variable,
        path_table: Variable | None = None,
        path_code: Variable | None = None,
    ) -> Variable:
        return functional.hsigmoid_loss(
            input,
            label,
            self._num_classes,
            self.weight,
            self.bias,
            path_table,
            path_code,
            self._is_sparse,
            self._name,
        )
