"""Picks the samples of an operator that are worth lowering, in the light of those before."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from features import IGNORED, switches_in, tensors_in
from sample import Measurement, Sample

Measure = Callable[[Sample], Measurement | None]
# So many samples are picked for their arguments, and so many more where the outcomes differ.
FIRST_ROUND, SECOND_ROUND = 9, 24
# Export fixes many a size that is meant to be dynamic.
MOST_TRIES_AT_DYNAMIC = 6


def diverse(samples: list[Sample], most: int) -> list[Sample]:
    """The first, and then always one that has a new feature and otherwise differs least."""
    chosen = samples[:1]
    seen = {item for sample in chosen for item in sample.features.items()}
    while len(chosen) < most:
        news = [(len(sample.features.items() - seen), i) for i, sample in enumerate(samples)]
        count, index = min((pair for pair in news if pair[0]), default=(0, 0))
        if count == 0:
            break
        chosen.append(samples[index])
        seen |= samples[index].features.items()
    return chosen


def with_every_switch(samples: list[Sample], chosen: list[Sample]) -> Iterable[Sample]:
    seen = {item for sample in chosen for item in switches_in(sample.features)}
    for sample in samples:
        if not switches_in(sample.features) <= seen:
            seen |= switches_in(sample.features)
            yield sample


def variants_of(sample: Sample) -> Iterable[Sample]:
    """With dynamic sizes, with other tensors stored, and written through."""
    yield sample.varied(dynamic=1)
    is_pointwise = torch.Tag.pointwise in sample.function.tags  # type: ignore[attr-defined]
    if not is_pointwise:
        yield sample.varied(dynamic=3)
    if sample.function.is_view:  # type: ignore[attr-defined]
        yield sample.varied(is_written=True)
        yield sample.varied(is_written=True, dynamic=1)
    for name in sample.stored:
        yield sample.varied(stored=tuple(other for other in sample.stored if other != name))


def with_one_change(sample: Sample, measured: list[Measurement], flips: bool) -> Iterable[Sample]:
    """For each flag that has had one value only, and for kinds of tensors that were never met."""

    def has_one_value(name: str) -> bool:
        return len({each.features.get(name) for each in measured}) == 1 and name not in IGNORED

    for name, value in sample.arguments.items():
        if flips and type(value) is bool and has_one_value(name):
            yield sample.with_arguments(repr({name: not value}), {name: not value})
    first = tensors_in(sample.arguments)[:1]
    alike = {
        k: v
        for k, v in sample.arguments.items()
        if isinstance(v, torch.Tensor) and v.shape == first[0].shape
    }
    for name, change in (("scalar", lambda t: t.flatten()[0]), ("empty", lambda t: t[:0])):
        if has_one_value(name) and first and first[0].dim() and first[0].numel():
            yield sample.with_arguments(name, {key: change(value) for key, value in alike.items()})


def with_stored_factor(sample: Sample) -> Iterable[Sample]:
    """A product is delegated only if its second factor, and what is added to it, is stored."""
    names = [name for name, value in sample.arguments.items() if tensors_in(value)]
    if sample.op.split(".")[1] in ("matmul", "mm", "addmm", "bmm", "linalg_matmul"):
        yield sample.varied(stored=(names[-1],))
        if len(names) > 2:
            yield sample.varied(stored=(names[0], names[-1]))


def kinds_in(measured: list[tuple[Sample, Measurement]]) -> set[tuple[str, str, bool]]:
    """That XNNPACK takes no empty tensor is no news."""
    measured = [pair for pair in measured if pair[0].features["empty"] == "False"]
    return {
        (target, outcome.fault, outcome.pieces > 0)
        for _, measurement in measured
        for target, outcome in measurement.outcomes.items()
    }


def measure_operator(samples: list[Sample], measure: Measure) -> list[Measurement]:
    measured: list[tuple[Sample, Measurement]] = []
    tried: set[str] = set()

    def try_all(some: Iterable[Sample]) -> None:
        for sample in some:
            measurement = None if sample.key() in tried else measure(sample)
            tried.add(sample.key())
            if measurement is not None:
                measured.append((sample, measurement))

    def try_dynamic_sizes() -> None:
        others = sorted(usual, key=lambda s: (not can_shrink(s), s.features.get("dim") != "last"))
        for sample in others[:MOST_TRIES_AT_DYNAMIC]:
            if not any(s.dynamic for s, _ in measured) and can_shrink(sample):
                try_all([sample.varied(dynamic=1), sample.varied(dynamic=3)])
        failing = [s for s, m in measured if s.dynamic == 1 and m.outcomes["portable"].fault]
        try_all(s.varied(dynamic=2, is_inner=True) for s in failing if not s.is_written)

    by_dtypes: dict[str, list[Sample]] = {}
    for sample in samples:
        if "dtypes" in sample.features:
            by_dtypes.setdefault(sample.features["dtypes"], []).append(sample)
    usual = next(iter(by_dtypes.values()), [])
    usual = [each for sample in usual for each in (sample, *with_stored_factor(sample))]
    try_all(diverse(usual, FIRST_ROUND))
    try_all(with_every_switch(usual, [sample for sample, _ in measured]))
    if len(kinds_in(measured)) > 2:
        try_all(diverse(usual, SECOND_ROUND))
        try_all(usual[: SECOND_ROUND // 2])

    # No dtype and no size helps an operator that ExecuTorch lacks.
    if not measured or not all(m.outcomes["portable"].lacks for _, m in measured):
        best = max(measured, key=lambda pair: merit(*pair), default=None)
        if best is not None:
            try_all(variants_of(best[0]))
            # That a flag does no harm where lowering removes the call says nothing.
            flips = bool(best[1].outcomes["portable"].path)
            try_all(with_one_change(best[0], [m for _, m in measured], flips))
            try_dynamic_sizes()
        for others in list(by_dtypes.values())[1:]:
            try_all(most_like(best[0], others) if best else others[:1])
        if best is not None and len(best[0].function._schema.returns) > 1:  # type: ignore[attr-defined]
            # The delegate takes some calls only without their further results.
            try_all([sample.varied(drops_rest=True) for sample, _ in measured])
    try_all(sample for sample in samples if "dtypes" not in sample.features)
    return [measurement for _, measurement in measured]


def can_shrink(sample: Sample) -> bool:
    return any(t.dim() and len(t) > 2 for t in tensors_in(sample.arguments)[:1])


def merit(sample: Sample, measurement: Measurement) -> tuple[int, ...]:
    """Of a sample as the one to vary."""
    outcomes = measurement.outcomes
    works = sum(not outcome.fault for outcome in outcomes.values())
    is_ordinary = "channels_last" not in sample.features.get("memory_format", "")
    xnnpack = outcomes["xnnpack"]
    return works, is_ordinary, xnnpack.pieces > 0, can_shrink(sample), not xnnpack.kernels


def most_like(model: Sample, others: list[Sample]) -> list[Sample]:
    """Then the dtypes alone explain another outcome."""
    others = [each for sample in others for each in (sample, *with_stored_factor(sample))]
    return [min(others, key=lambda sample: len(sample.features.items() - model.features.items()))]
