"""Variables that keep their values between steps, and the metrics that count in them."""

from collections.abc import Sequence

from fleet import tensor
from fleet._core import Variable, initializers, layers, sequences, tensors
from fleet.tensor._arguments import DTypeLike, Name, checked, dtype_name, refuse
from fleet.utils import unique_name


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: Name = None,
) -> Variable:
    """A variable that `assign` changes. It always persists, and the scope has it on the host."""
    name = name or unique_name.generate("_generated_var")
    first = initializers.Constant(float(value))
    return tensors.create_variable(list(shape), dtype_name(dtype), first, name)


@checked
def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
    name: Name = None,
) -> Variable:
    """`correct` and `total` are results of `create_global_var`, which get the batch's counts."""
    if input.shape[-1] == 1:  # Scripts give a sigmoid, for which a label of 1 is always a miss.
        input = layers.concat([input, tensor.full_like(input, float("-inf"))], -1)
    share = layers.accuracy(input, label.astype("int64") if label.dtype == "int32" else label, k)
    if correct is not None or total is not None:
        samples = tensors.size_value(tensors.sizes(label)[0])
        hits = tensor.round(share * samples.astype("float32"))
        for variable, count in ((correct, hits), (total, samples)):
            if variable is not None:
                tensor.assign(count.astype(variable.dtype).reshape(variable.shape), variable)
    return share


def _refuse_tags(function: str, weight: Variable | None) -> None:
    if weight is not None:
        refuse(function, "Fleet lacks filter_by_instag, and so takes no ins_tag_weight")


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 2**12 - 1,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Variable | None = None,
) -> tuple[Variable, Variable, list[Variable]]:
    """The areas for all steps and for the last `slide_steps`, and the four variables of counts."""
    _refuse_tags("auc", ins_tag_weight)
    if (curve, topk) != ("ROC", 1):
        refuse("auc", "the curve must be 'ROC', and topk 1")
    whole = [1, num_thresholds + 1]
    recent = [(1 + slide_steps) * (num_thresholds + 1) + 1] if slide_steps else whole
    counts = [create_global_var(shape, 0, "int64") for shape in (recent, recent, whole, whole)]
    of_recent = sequences.auc(input, label, counts[0], counts[1], num_thresholds, slide_steps)
    return sequences.auc(input, label, counts[2], counts[3], num_thresholds, 0), of_recent, counts


def ctr_metric_bundle(
    input: Variable, label: Variable, ins_tag_weight: Variable | None = None
) -> tuple[Variable, ...]:
    """The sums of squared errors, absolute errors, predictions, their sigmoids, labels and ones."""
    _refuse_tags("ctr_metric_bundle", ins_tag_weight)
    absolute, squared, *others = [create_global_var([1], 0, "float32") for _ in range(6)]
    sequences.ctr_metric_bundle(input, label, [squared, absolute, *others])
    return (squared, absolute, *others)
