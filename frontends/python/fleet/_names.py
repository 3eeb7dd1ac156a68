"""Arguments that list variables."""

from collections.abc import Iterable
from typing import Any

from fleet._core import Variable


def names_of(variables: Iterable[Any] | None) -> list[str]:
    """The names of variables, each of which may be a name already."""
    if isinstance(variables, str | Variable):
        raise TypeError("expected a list or a set of variables or names, and not just one")
    names = [each.name if isinstance(each, Variable) else each for each in variables or ()]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"expected a Variable or a name, not {name!r}")
    # Every process of a job must build the same program.
    return sorted(names) if isinstance(variables, set | frozenset) else names
