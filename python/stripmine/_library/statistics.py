"""Order statistics, histograms and covariances."""

from typing import Any

import numpy as np

from .._jit.intrinsics import convert, known, reduce_axes, refuse, surely
from .._jit.registry import implements
from .searching import position_in
from .sorting import quickselect


def _statistic(a: Any, axis: Any, keepdims: Any, skips_nan: Any, fraction: Any, blend: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "biuf":
        refuse("an order statistic is of real numbers")
    dtype = a.dtype if a.dtype.kind == "f" else np.dtype(np.float64)

    def of_part(numbers: Any) -> Any:
        values, count = np.empty(numbers.size, dtype), 0
        for value in numbers.flat:
            if value == value:
                values[count] = value
                count += 1
        if count == 0 or count < numbers.size and not skips_nan:
            return convert(np.nan, dtype)
        position = fraction * (count - 1)
        low, high = quickselect(values, count, int(position))
        return (
            low
            if position == int(position)
            else convert(blend(low, high, position - int(position)), dtype)
        )

    return reduce_axes(a, axis, keepdims, of_part)


def _halfway(low: Any, high: Any, _: Any) -> Any:
    return (low + high) / 2


@implements("np.median")
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _statistic(a, axis, keepdims, False, 0.5, _halfway)


@implements("np.nanmedian")
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _statistic(a, axis, keepdims, True, 0.5, _halfway)


def _between(low: Any, high: Any, share: Any) -> Any:
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def _quantile(a: Any, q: Any, axis: Any, keepdims: Any, skips_nan: Any) -> Any:
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    if np.ndim(q) == 0:
        return _statistic(a, axis, keepdims, skips_nan, q, _between)
    shape = np.shape(reduce_axes(a, axis, keepdims, lambda _: 0))
    quantiles = np.empty(q.shape + shape, np.result_type(np.asarray(a), q))
    for at in np.ndindex(q.shape):
        quantiles[at] = _statistic(a, axis, keepdims, skips_nan, q[at], _between)
    return quantiles


@implements("np.quantile")
def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 1), axis, keepdims, False)


@implements("np.nanquantile")
def nanquantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 1), axis, keepdims, True)


@implements("np.percentile")
def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 100), axis, keepdims, False)


@implements("np.nanpercentile")
def nanpercentile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 100), axis, keepdims, True)


@implements("np.bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    if x.ndim != 1 or x.dtype.kind not in "iub":
        refuse("`bincount` takes a vector of integers")
    least, most = np.int64(0), np.int64(-1)
    for value in x:
        least, most = min(least, np.int64(value)), max(most, np.int64(value))
    if least < 0 or minlength < 0:
        raise ValueError("`bincount` takes no negative numbers")
    if weights is not None and len(weights) != len(x):
        raise ValueError("there must be one weight for each number")
    counts = np.zeros(max(most + 1, minlength), np.int64 if weights is None else np.float64)
    for k in range(len(x)):
        counts[np.int64(x[k])] += 1 if weights is None else weights[k]
    return counts


def _bin_among_equal(edges: Any, scale: Any, value: Any) -> Any:
    """Rounding may put the guess off by one."""
    last = len(edges) - 2
    guess = min(max(int((np.float64(value) - edges[0]) * scale), 0), last)
    if value < edges[guess]:
        return guess - 1
    return guess + 1 if guess < last and value >= edges[guess + 1] else guess


@implements("np.histogram")
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = np.asarray(a)
    if isinstance(bins, int):
        low, high = range if range is not None else (a.min(), a.max()) if a.size else (0, 1)
        if bins < 1 or not -np.inf < low <= high < np.inf:
            raise ValueError("a histogram needs a bin, and a finite range that is in order")
        margin = 0.5 if low == high else 0.0
        low, high = np.float64(low) - margin, np.float64(high) + margin
        edges = np.linspace(low, high, bins + 1, dtype=np.result_type(a, 1.0))
        if np.any(edges[1:] <= edges[:-1]):
            raise ValueError("there are too many bins for this range")
    else:
        edges = np.array(bins)
        if np.any(edges[1:] < edges[:-1]):
            raise ValueError("the edges of the bins must rise")
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("there must be one weight for each number")

    amounts = np.broadcast_to(1, a.shape) if weights is None else np.asarray(weights)
    counts = np.zeros(len(edges) - 1, amounts.dtype)
    first, last = edges[0], edges[-1]
    scale = len(counts) / (np.float64(last) - first)
    for at in np.ndindex(a.shape):
        value = a[at]
        if not first <= value <= last:
            continue
        if isinstance(bins, int):
            counts[_bin_among_equal(edges, scale, value)] += amounts[at]
        else:
            counts[min(position_in(edges, value, True), len(counts)) - 1] += amounts[at]
    if density is not None and known(density):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


def _covariances(m: Any, y: Any, rowvar: Any, ddof: Any) -> Any:
    def variables(a: Any) -> Any:
        return np.atleast_2d(a) if np.ndim(a) < 2 or known(rowvar) else np.transpose(a)

    x = variables(m) if y is None else np.concatenate((variables(m), variables(y)))
    x = x.astype(np.result_type(x, np.float64))
    centred = x - x.mean(1, keepdims=True)
    return centred @ centred.T.conj() / max(x.shape[1] - ddof, 0)


@implements("np.cov")
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    matrix = _covariances(m, y, rowvar, int(not bias) if ddof is None else ddof)
    return matrix[0, 0] if surely(len(matrix) == 1) else matrix


@implements("np.corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    matrix = _covariances(x, y, rowvar, 1)
    spreads = np.sqrt(np.diagonal(matrix).real)
    matrix = matrix / spreads[:, None] / spreads
    matrix = matrix if matrix.dtype.kind == "c" else np.clip(matrix, -1, 1)
    return matrix[0, 0] if surely(len(matrix) == 1) else matrix
