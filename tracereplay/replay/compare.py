"""Compares a submission's output with the reference's, a chunk at a time.

This runs in the main process, which never loads a submission.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracereplay.model.evidence import Experiment, Mismatch
from tracereplay.model.options import Precision, Protocol
from tracereplay.replay.messages import Leaf
from tracereplay.replay.outputs import Output

_FULL_TOLERANCE, _HALF_TOLERANCE = 1e-4, 1e-2
_FULL_WIDTH = {"float32", "float64", "complex64", "complex128"}
# How far two sound ways of computing a long sum can differ, as a share of the largest output.
_ROUNDING_NOISE = {"float32": 2**-16, "complex64": 2**-16, "float16": 2**-9, "bfloat16": 2**-6}


def compare(
    expected: Output, actual: Output, experiment: Experiment, trial: int
) -> Mismatch | None:
    if description := _shape_difference(expected.leaves, actual.leaves):
        return Mismatch(kind="shape", trial=trial, description=description)
    pairs = list(zip(expected.leaves, actual.leaves, strict=True))
    for want, got in pairs:
        is_ignored = (
            experiment.protocol is Protocol.POPCORNBENCH and want.stored_as and got.stored_as
        )
        if want.dtype != got.dtype and not is_ignored:
            description = f"{got.path} is {got.dtype} where the reference's is {want.dtype}"
            return Mismatch(kind="dtype", trial=trial, description=description)
        # A harness's comparison raises on this, though PyTorch lets a lone number through.
        if want.on_gpu and not got.on_gpu and got.shape:
            description = f"{got.path} is on the CPU where the reference's is on the GPU"
            return Mismatch(kind="dtype", trial=trial, description=description)

    tallies = []
    for at, want in enumerate(expected.leaves):
        tally = _Tally(want, tolerance_for(want, experiment))
        for wanted, gotten in zip(expected.chunks(at), actual.chunks(at), strict=True):
            tally.add(wanted, gotten)
        tallies.append(tally)
    if tally_with_nans := next((tally for tally in tallies if tally.not_finite), None):
        return Mismatch(
            kind="not_finite", trial=trial, description=tally_with_nans.describe_not_finite()
        )
    if wrong := next((tally for tally in tallies if tally.wrong), None):
        is_marginal = all(tally.is_marginal for tally in tallies if tally.wrong)
        description = wrong.describe_values()
        return Mismatch(kind="value", trial=trial, description=description, is_marginal=is_marginal)
    return None


def _shape_difference(expected: Sequence[Leaf], actual: Sequence[Leaf]) -> str | None:
    if [leaf.path for leaf in expected] != [leaf.path for leaf in actual]:
        return (
            f"forward returns {_outline(actual)} where the reference returns {_outline(expected)}"
        )
    for want, got in zip(expected, actual, strict=True):
        if want.stored_as and not got.stored_as:
            return (
                f"{got.path} is {got.dtype} where the reference's is a tensor of shape {want.shape}"
            )
        if want.shape != got.shape:
            return f"{got.path} has shape {got.shape} where the reference's has {want.shape}"
    return None


def _outline(leaves: Sequence[Leaf]) -> str:
    paths = ", ".join(leaf.path for leaf in leaves[:4]) + (", …" if len(leaves) > 4 else "")
    return f"{len(leaves)} value(s) ({paths})"


def tolerance_for(leaf: Leaf, experiment: Experiment) -> float:
    if "float" not in leaf.dtype and "complex" not in leaf.dtype:
        return 0.0
    if experiment.tolerance is not None:
        return experiment.tolerance
    is_half = experiment.precision in (Precision.FP16, Precision.BF16)
    return _HALF_TOLERANCE if is_half or leaf.dtype not in _FULL_WIDTH else _FULL_TOLERANCE


@dataclass
class _Tally:
    leaf: Leaf
    tolerance: float
    seen: int = 0
    wrong: int = 0
    not_finite: int = 0
    first_not_finite: tuple[int, Any, Any] = (0, 0, 0)
    largest: float = 0.0
    worst_error: float = -1.0
    worst: tuple[int, Any, Any] = (0, 0, 0)
    least_ratio: float = math.inf
    greatest_ratio: float = -math.inf
    least_offset: float = math.inf
    greatest_offset: float = -math.inf
    spans: list[tuple[int, int]] | None = None
    """For each dimension, the first and last index that holds a wrong element."""

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        wide = np.result_type(expected, actual, np.float32)
        want, got = expected.astype(wide, copy=False), actual.astype(wide, copy=False)
        with np.errstate(all="ignore"):
            error, size = np.abs(got - want), np.abs(want)
            self.largest = max(self.largest, float(np.fmax.reduce(size)))
            close = error <= self.tolerance * (1 + size) if self.tolerance else expected == actual
            # An infinite reference makes the bound infinite too; only the same value matches it.
            close &= np.isfinite(want)
            if not close.all():
                close |= (expected == actual) | (np.isnan(want) & np.isnan(got))
                self._add_wrong(np.flatnonzero(~close), want, got, error)
        self.seen += len(expected)

    def _add_wrong(
        self, at: NDArray[Any], want: NDArray[Any], got: NDArray[Any], error: NDArray[Any]
    ) -> None:
        if not len(at):
            return
        self.wrong += len(at)
        not_finite = at[np.isfinite(want[at]) & ~np.isfinite(got[at])]
        if len(not_finite) and not self.not_finite:
            self.first_not_finite = (
                self.seen + not_finite[0],
                got[not_finite[0]],
                want[not_finite[0]],
            )
        self.not_finite += len(not_finite)
        errors = np.where(np.isnan(error[at]), np.inf, error[at])
        if errors.max() > self.worst_error:
            worst = at[errors.argmax()]
            self.worst_error, self.worst = (
                float(errors.max()),
                (self.seen + worst, got[worst], want[worst]),
            )
        ratios = np.nan_to_num((got[at] / want[at]).real)
        self.least_ratio = min(self.least_ratio, float(ratios.min()))
        self.greatest_ratio = max(self.greatest_ratio, float(ratios.max()))
        offsets = np.nan_to_num((got[at] - want[at]).real)
        self.least_offset = min(self.least_offset, float(offsets.min()))
        self.greatest_offset = max(self.greatest_offset, float(offsets.max()))
        indexes = np.unravel_index(self.seen + at, self.leaf.shape or (1,))
        spans = [(int(each.min()), int(each.max())) for each in indexes]
        pairs = zip(spans, self.spans or spans, strict=True)
        self.spans = [(min(new[0], old[0]), max(new[1], old[1])) for new, old in pairs]

    def _region(self) -> str:
        """Such as `, all in [:, 96:100]`, where that is half of the output or less."""
        pairs = list(zip(self.spans or (), self.leaf.shape, strict=False))
        if self.wrong < 2 or 2 * math.prod(b - a + 1 for (a, b), _ in pairs) > self.seen:
            return ""
        parts = (":" if b - a + 1 == size else f"{a}:{b + 1}" for (a, b), size in pairs)
        return f", all in [{', '.join(parts)}]"

    @property
    def is_marginal(self) -> bool:
        noise = _ROUNDING_NOISE.get(self.leaf.dtype, 0) * self.largest
        return math.isfinite(noise) and self.worst_error <= max(noise, 2 * self.tolerance)

    def describe_not_finite(self) -> str:
        return (
            f"{self.not_finite:,} of {self.seen:,} elements of {self.leaf.path} are NaN or "
            f"infinite{self._region()}; "
            f"the first, {self._example(*self.first_not_finite)}"
        )

    def describe_values(self) -> str:
        if not self.leaf.shape:
            return self._describe_number(*self.worst[1:])
        text = (
            f"{self.wrong:,} of {self.seen:,} elements of {self.leaf.path} differ (tolerance "
            f"{self.tolerance:g}){self._region()}; the worst, {self._example(*self.worst)}"
        )
        if self.wrong > 1 and self.least_ratio == self.greatest_ratio == 0:
            return f"{text}; they are all zero"
        if self.wrong > 1 and math.isclose(
            self.least_ratio - 1, self.greatest_ratio - 1, rel_tol=1e-2
        ):
            return f"{text}; they are all {self.least_ratio:.4g} times the reference's"
        if self.wrong > 1 and math.isclose(self.least_offset, self.greatest_offset, rel_tol=1e-2):
            return f"{text}; they are all off by {self.least_offset:+.4g}"
        return text

    def _describe_number(self, got: Any, want: Any) -> str:
        if not self.tolerance:
            return f"{self.leaf.path} is {got:.17g} for {want:.17g}"
        factor = f", {self.least_ratio:.5g} times as much" if want else ""
        return (
            f"{self.leaf.path} is {got:.6g} for {want:.6g}{factor} (tolerance {self.tolerance:g})"
        )

    def _example(self, offset: int, got: Any, want: Any) -> str:
        index = [int(position) for position in np.unravel_index(offset, self.leaf.shape)]
        return f"at {index}, is {got:.6g} for {want:.6g}"
