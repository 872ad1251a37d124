"""Turns the measurements of an operator into a decision list: few rows that explain them all.

The rows for calls that fail come first, and then those that say where the others run. A row has as
few conditions as it can, so what a sample shows of an argument is taken to hold in every dtype.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from features import Features, class_of, switches_in
from outcome import Outcome
from sample import Measurement

Point = tuple[Features, Outcome]
Label = Callable[[Outcome], Hashable]
Conditions = tuple[tuple[str, str], ...]

PRODUCTS = {"aten.mm", "aten.addmm", "aten.bmm", "aten.convolution", "aten.mkldnn_rnn_layer"}
CAST = "dim_order_ops._to_dim_order_copy"
# The rank of an argument that is no tensor, and the length of one that is no list.
NO_SUCH = "None"
MOST_CONDITIONS = 3
NUMBERS = {"0", "1", "2", "more", "negative", "float"}


@dataclass
class Row:
    # The values that each feature may have.
    conditions: dict[str, list[str]]
    words: str


def fault_of(outcome: Outcome) -> Hashable:
    return outcome.fault, outcome.lacks


def place_of(outcome: Outcome) -> tuple[bool, bool, bool]:
    """The greater, the more of the call is in the delegate."""
    return outcome.pieces > 0, PRODUCTS.isdisjoint(outcome.kernels), not outcome.kernels


def words_for(outcome: Outcome) -> str:
    if outcome.fault:
        return "wrong" if outcome.fault == "wrong" else f"fails {outcome.fault} {outcome.lacks}"
    return f"runs {outcome.path or '-'} {' '.join(outcome.kernels)}"


def commonest(points: list[Point]) -> str:
    return Counter(words_for(outcome) for _, outcome in points).most_common(1)[0][0].strip()


def matching(points: list[Point], conditions: Conditions) -> list[Point]:
    return [p for p in points if all(p[0].get(k, NO_SUCH) == v for k, v in conditions)]


def remoteness(conditions: Conditions) -> int:
    """Of equally good explanations, a rank or a length is least likely to be the cause."""
    first = ("empty", "scalar", "written", "dynamic", "unused", "dtypes")
    return sum(first.index(k) if k in first else 10 if "." in k else 7 for k, _ in conditions)


def explanations(points: list[Point], seed: Point, label: Label) -> list[Conditions]:
    """The shortest conditions that hold for the seed and only for its like, the widest first."""
    names = dict.fromkeys(name for features, _ in points for name in features)
    tests = [(name, seed[0].get(name, NO_SUCH)) for name in names]
    others = [point for point in points if label(point[1]) != label(seed[1])]
    tests = [test for test in tests if len(matching(others, (test,))) < len(others)]
    # A cast is removed only between equal dtypes, whatever else its few samples have in common.
    is_removed = seed[1] == Outcome()
    casts = any(">" in features.get("dtypes", "") for features, _ in others)
    given = (("dtypes", seed[0].get("dtypes", NO_SUCH)),) if is_removed and casts else ()
    tests = [test for test in tests if test not in given]
    for count in range(1 - len(given), MOST_CONDITIONS + 1):
        candidates = (given + c for c in itertools.combinations(tests, count))
        pure = [c for c in candidates if not matching(others, c)]
        if pure:
            return sorted(pure, key=lambda c: (-len(matching(points, c)), remoteness(c)))
    return []


def exceptions(points: list[Point], label: Label, usual: Hashable) -> Iterator[Row]:
    """Rows for the points with another label than the usual one."""
    while odd := [point for point in points if label(point[1]) != usual]:
        found = [(explanations(points, point, label), point) for point in odd]
        best, seed = min(found, key=lambda pair: order_of(pair[0], points))
        covered = matching(points, best[0]) if best else [seed]
        if best:
            yield Row({name: [value] for name, value in best[0]}, commonest(covered))
        if seed[1].fault:
            # Where the samples do not tell which feature is the cause, none is called harmless.
            rivals = [c for c in best[1:] if len(c) == 1 and matching(points, c) == covered]
            for rival in rivals if best else [telling_features(seed, points)]:
                yield Row({name: [value] for name, value in rival}, "unknown")
        points = [point for point in points if not any(point is one for one in covered)]


def order_of(found: list[Conditions], points: list[Point]) -> tuple[int, int, int]:
    if not found:
        return MOST_CONDITIONS + 1, 0, 0
    return len(found[0]), -len(matching(points, found[0])), remoteness(found[0])


def telling_features(seed: Point, points: list[Point]) -> Conditions:
    return tuple(test for test in seed[0].items() if len(matching(points, (test,))) < len(points))


def merged(rows: list[Row]) -> list[Row]:
    """Neighbours that differ in the values of one feature become one row."""
    result: list[Row] = []
    for row in rows:
        last = result[-1] if result else Row({}, "")
        differing = [k for k, v in row.conditions.items() if last.conditions.get(k) != v]
        is_alike = last.words == row.words and last.conditions.keys() == row.conditions.keys()
        if is_alike and len(differing) == 1:
            last.conditions[differing[0]] += row.conditions[differing[0]]
        elif not is_alike or differing:
            result.append(row)
    return result


def by_dtypes(points: list[Point], label: Label, usual: Hashable) -> tuple[list[Row], list[Point]]:
    """Rows for the dtypes in which no sample has the usual label, and the other points."""
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(point[0].get("dtypes", NO_SUCH), []).append(point)
    odd = [name for name, group in groups.items() if all(label(o) != usual for _, o in group)]
    rows = [Row({"dtypes": [name]}, commonest(groups.pop(name))) for name in sorted(odd)]
    return sorted(rows, key=lambda row: row.words), list(itertools.chain(*groups.values()))


def rows_for(points: list[Point]) -> list[Row]:
    works = fault_of(Outcome())
    if all(outcome.fault for _, outcome in points):
        return [Row({}, commonest(points))]
    rows, points = by_dtypes(points, fault_of, works)
    rows += exceptions(points, fault_of, works)
    # A write through a view adds calls of its own, which say nothing of where the view runs.
    points = [p for p in points if not p[1].fault and p[0].get("written") != "True"] or points
    places = Counter(place_of(outcome) for _, outcome in points)
    usual = max(places) if max(places)[0] else places.most_common(1)[0][0]
    if usual[0]:
        outside, points = by_dtypes(points, lambda outcome: outcome.pieces > 0, True)
        rows += outside
    rows += exceptions(points, place_of, usual)
    return merged([*rows, Row({}, commonest([p for p in points if place_of(p[1]) == usual]))])


def scope_of(points: list[Point], is_view: bool) -> dict[str, list[str]]:
    """What a call has to be like for the samples to say anything of it."""
    names = {name for features, _ in points for name, _ in switches_in(features)}
    # A parameter that takes any number may have got True for one.
    names -= {
        name for features, _ in points for name, value in features.items() if value in NUMBERS
    }
    scope = {}
    for name in ["dtypes", "dynamic", *sorted(names if is_view else names - {"written"})]:
        seen = {features.get(name, NO_SUCH) for features, _ in points}
        is_all = {"True", "False"} <= seen or (name == "dynamic" and seen != {"none"})
        if not is_all and seen != {NO_SUCH}:
            scope[name] = sorted(seen)
    return scope


def defaults_of(operator: Any) -> Features:
    """A file leaves these out, and pt2opt reads the table without the schemas."""
    defaults = {}
    for parameter in operator._schema.arguments if operator is not None else ():
        if parameter.has_default_value():
            name, value = parameter.name, parameter.default_value
            defaults[name] = class_of(name, value, rank=4)
            defaults[f"{name}.rank"] = NO_SUCH
            defaults[f"{name}.length"] = str(len(value)) if type(value) is list else NO_SUCH
    return defaults


def without_cast_numbers(features: Features, outcome: Outcome) -> Point:
    """The 3 of `x + 3` is cast by a kernel, which neither takes time nor splits the delegate."""
    has_one_dtype = features.get("dtypes", "").isalnum()
    if has_one_dtype and outcome.pieces and outcome.kernels == (CAST,):
        return features, replace(outcome, path="D", kernels=())
    return features, outcome


def rows_of(op: str, measurements: list[Measurement], target: str) -> str:
    namespace, name, *overload = op.split(".")
    packet = getattr(getattr(torch.ops, namespace), name) if overload else None
    operator = getattr(packet, overload[0]) if overload else None
    defaults = defaults_of(operator)

    points = [without_cast_numbers(each.features, each.outcomes[target]) for each in measurements]
    sampled = {features.get("dynamic") for features, _ in points}
    unsampled = [kind for kind in ("inner", "several") if kind not in sampled]

    def widened(feature: str, values: list[str]) -> list[str]:
        alike = unsampled if feature == "dynamic" and "one" in values else []
        return values + alike + ["default"] * (defaults.get(feature) in values)

    def spelt(conditions: dict[str, list[str]]) -> list[str]:
        return [f"{name}={'|'.join(widened(name, values))}" for name, values in conditions.items()]

    # No other dtype or argument would help an operator that ExecuTorch lacks.
    is_lacking = all(outcome.lacks for _, outcome in points)
    scope = {} if is_lacking else scope_of(points, getattr(operator, "is_view", False))
    lines = [" ".join([op, *spelt(scope)])]
    lines += [
        "  " + " ".join([*spelt(row.conditions), "->", row.words]) for row in rows_for(points)
    ]
    return "\n".join(lines) + "\n"
