"""Names such as `add_`. In Paddle's static mode they warn, and call the plain function."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from fleet._core import functions

NAMES = """
    abs acos acosh add addmm asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor
    cast ceil clip cos cosh cumprod cumsum digamma divide equal erf erfinv exp expm1 flatten floor
    floor_divide floor_mod frac gcd greater_equal greater_than hypot i0 index_add index_fill
    index_put lcm ldexp lerp less_equal less_than lgamma log log10 log1p log2 logical_and
    logical_not logical_or logical_xor logit masked_fill mod multigammaln multiply nan_to_num neg
    not_equal polygamma pow put_along_axis reciprocal remainder renorm reshape round rsqrt scale
    scatter sin sinh sqrt square squeeze subtract t tan tanh transpose tril triu trunc unsqueeze
    where"""


def not_in_place(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        text = f"in a static program, {name}_ is {name}: it returns the result, and changes nothing"
        warnings.warn_explicit(text, UserWarning, *functions.line(), registry=_warned)
        return function(*arguments, **options)

    call.__name__ = name + "_"
    return call


_warned: dict[Any, Any] = {}
