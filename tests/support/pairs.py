"""Choosing few cases in which all pairs of settings meet."""

from itertools import combinations, product


def pairs_in(case):
    return {frozenset(pair) for pair in combinations(case.items(), 2)}


def all_pairs(axes, is_possible=lambda _: True):
    """Cases in which all values of different axes meet. Each covers the most pairs left."""
    cases = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    cases = list(filter(is_possible, cases))
    covers = [pairs_in(case) for case in cases]
    left = set().union(*covers)
    chosen = []
    while left:
        best = max(range(len(cases)), key=lambda index: len(covers[index] & left))
        chosen.append(cases[best])
        left -= covers[best]
    return chosen


def name_of(case):
    return "-".join(filter(None, case.values()))
