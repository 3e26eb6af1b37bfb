"""Whole-array code and NumPy's functions, against NumPy. Each line is a snippet."""

import inspect
from unittest.mock import ANY

import numpy as np
import pytest
from agreement import assert_agrees, assert_same, fresh
from stripmine import jit
from stripmine._jit import registry

ELEMENTWISE = """
x * y + 2 - x / y, -x, abs(x), x // y, x % y, y**h, x**2.0, y**-1.5
x32 * 0.5, x32 * h, x32 + ints, x32 * np.float64(2), ints / 2, ints * 1.5, octets + 200
ints // 4, ints % -4, ints**2, ints << 2, octets >> 1, ~octets, ints & octets, ints // 0
(x > 0) & (y < 1) | ~(ints == 2), x != x32, octets > -1, (x > 0) * n, (x > 0) + (y > 1)
np.exp(x32), np.log1p(y), np.sqrt(octets.astype(np.int16)), np.arctan2(x, y), np.hypot(x, 2)
np.sinh(x), np.arccosh(y + 1), np.cbrt(x), np.logaddexp(x, y), np.sinc(x), np.gcd(ints, 6)
np.maximum(holes, a), np.fmin(holes, 0), np.sign(ints), np.isnan(holes), np.nan_to_num(holes)
np.floor(x), np.round(x, 1), np.logical_xor(ints, x > 0), np.isclose(x, x32), np.divmod(ints, 4)
np.where(x > 0, x32, 0), np.where(ints, n, h), np.clip(x, -1, y), octets.clip(-5, 300)
(x * 9).astype(np.int16), x.astype(bool), np.asarray(ints, np.float32), np.float32(x)
np.add(x, 1, out=y); np.multiply(y, y, y); np.sqrt(x, out=y, where=x > 0)
a + a[0], a - a[:, :1], cube * a, x[:, None] * y, a + fortran * strided, empty + a[:1]
point + 1, point * x, np.sqrt(point), point[()], point.shape, np.asarray(h).ndim
z * z.conj() + 1j, z / (x + 2j), abs(z), np.angle(z), z.real * z.imag, z**2, x32 * 1j
np.exp(z), np.sqrt(z), np.log(z), np.sin(z), z**h, z.sum(), z.mean(), z @ z, np.vdot(z, z)
days + 1, days - days[0], days + waits, waits / waits[0], waits * 2, days < days[0]
days.astype("M8[M]"), days.astype("M8[s]"), np.isnat(days), days[0] + np.timedelta64(2, "h")
np.maximum(x, 0, out=x); np.where(x > 0, 1 // ints, 0), (ints != 0) & (7 % ints == 0)
x32.mean(), x32.sum() * x32, x32 / x32.max(), x32 * x32[0], x32 + np.sqrt(2), x32 * np.pi, x32 / len(x32), x32 ** n
ints * ints[0], octets + octets.max(), octets * np.uint8(2), ints + np.int64(1), octets - octets.sum(), ints * x32[0]
x.clip(min=0), np.clip(x, max=h), np.array(x, copy=True), a.flatten(order="F"), a.ravel("F")
x**n, x ** (n - 1), y ** (h - 0.25), x32 ** (n - 2), y ** (2 - n), np.array([-np.inf, h]) ** 0.5
np.clip(octets.astype(np.uint64), -1, 99), np.modf(x * 9), np.fix(x), round(x32[0], 2) * x32
"""
VIEWS = """
x[::2], x[::-1], x[15:2:-n], x[-n:], x[30:], x[n:n], a[1::2, ::-1], a[-1], a[:, n]
cube[..., 1], cube[None, 1, ..., None], cube.T, cube.transpose(1, 0, 2), np.swapaxes(cube, 0, -1)
a.reshape(3, -1), a.ravel(), fortran.ravel(), strided.reshape(2, 15), x[::2].reshape(-1, 1)
np.flip(a, 1), np.expand_dims(x, 0), a[None].squeeze(0), np.diagonal(a, 1), a.flatten()
a.strides, strided.strides, fortran.shape, cube.size, x32.nbytes, x.view(np.int64), a.flat[7]
a.reshape(-1)[::7] = 0; a.T[1] = x[:5]; np.fill_diagonal(b, h); z.imag[:] = 1
np.lib.stride_tricks.sliding_window_view(x, 4).sum(1), np.broadcast_to(x, (2, 21)) + 1
x[-n:][::-1][:2] = 1; x[n:-n:-1], x[-99:99:5], x[5:1], x[20:-99:-7], x[:0].sum(), x[5:][-99:]
np.ascontiguousarray(a[:, :6])[0] = 1; np.ascontiguousarray(b[:, :3])[0] = 1; np.rot90(a, -1)
np.zeros_like(fortran).strides, np.ones_like(fortran).strides, np.array(fortran).strides
"""
SELECTIONS = """
x[x > 0], a[a > 0], a[a[:, 0] > 0], a[:, a[0] > 0], x[x > 9], x[(x > 0) & (y > 1)].sum()
x[picks], a[picks], a[:, picks], a[picks, picks], a[picks[:, None], picks], cube[1, :, picks]
x[[1, 2]], np.take(a, picks, 1), np.take_along_axis(a, np.argsort(a), 1), np.delete(x, picks)
x[x < 0] = 0; a[a > 1] *= 2; y[ints > 0] = x[ints > 0]; fortran[a[:, 0] > 0] = a[0]
x[picks] = y[:5]; y[picks] += 1; a[picks, 1] = h; ints[ints % 21] = ints
np.nonzero(ints), np.nonzero(a > 0), np.where(x > 0), np.flatnonzero(a > 1), np.argwhere(a > 1)
np.add.at(x, picks, y[:5]); np.putmask(y, x > 0, 0.0)
np.putmask(a, a > 0, a[:, :1]); np.fill_diagonal(b, x[:3]); np.copyto(x, x[::-1], where=x > 0)
np.select([x > 0, x > -1], [x32, 1], h), a[np.ix_([0, 1], a[0] > 0)], a[np.triu_indices(4, 1)]
"""
OVERLAPS = """
x[1:] += x[:-1]; y[:-1] -= y[1:]; x32[::-1] = x32; ints[1:-1] = ints[:-2] + ints[2:]
a[:, :5] += a[:, :5].T; fortran -= fortran[0]; strided /= strided[:, :1]
x -= x.mean(); y[:] = y[0] + y; t = x32 * 2; x32[:] = 0; t + x32
x[:10], x[10:20] = x[10:20], x[:10]; t = y.copy(); y += 1; t
t = x; t += 1; t = t * 2; t[0] = 5; u = t[::2]; u *= 3; t
"""
CREATION = """
np.arange(n), np.arange(2, 20, n), np.arange(0, 1, 0.1), np.arange(5, 0, -1, np.float32)
np.linspace(0, h, 7), np.linspace(0, 1, n, endpoint=False), np.eye(n), np.eye(2, 4, 1, np.int8)
np.array([1, h]), np.array([[1, 2], [n, 4]]), np.array((x, y)), np.full((2, n), h), np.ones_like(ints)
np.outer(x, ints), np.diff(x), np.diff(a, 2, 0), np.roll(x, n), np.roll(a, -7, 1), np.roll(a, 1)
np.concatenate((x, ints)), np.concatenate([a, fortran], 1), np.stack((x, y), 1), np.append(x, h)
np.vstack((a, a[0])), np.hstack((x, y)), np.column_stack((x, y)), np.tile(x, 2), np.repeat(x, n)
np.triu(a), np.tril(a, -1), np.diag(x), np.meshgrid(x, picks)[1], np.zeros((2, n), order="F")
np.meshgrid(x, picks, y[:2]), np.indices((2, n)), np.resize(x, (5, 6)), np.kron(a, fortran)
np.repeat(fortran, n, 0), np.repeat(picks, np.arange(5)), np.diff(a, 2, 0, prepend=h, append=a[:1])
np.pad(a, ((1, 2), (0, 3)), constant_values=h), np.pad(ints, 25, "wrap"), np.pad(x, n, "edge")
np.pad(a, (7, 2), "reflect"), np.pad(x[:n], 8, "symmetric")
"""
REDUCTIONS = """
x.sum(), ints.sum(), octets.sum(), (x > 0).sum(), y.prod(), x.min(), ints.max(), np.ptp(x)
a.sum(0), a.sum(axis=-1), cube.sum((0, 2), keepdims=True), fortran.sum(1), empty.sum(0)
a.mean(), ints.mean(), cube.mean(1), a.var(0), strided.std(1, ddof=1), np.average(x, weights=y)
a.max(0), cube.min(-1, keepdims=True), holes.max(), holes.min(1), a.prod(0), np.trace(a)
(a > 1).any(), (a > -1).all(1), np.any(cube > 2, 0), np.count_nonzero(ints), np.allclose(x, y)
x.argmax(), ints.argmin(), a.argmax(0), fortran.argmin(), holes.argmax(1), np.array_equal(x, x)
x.cumsum(), octets.cumsum(), a.cumsum(0), np.cumsum(a), y.cumprod(), np.maximum.accumulate(x)
np.nansum(holes), np.nanmean(holes, 0), np.nanstd(holes, 1), np.nanvar(holes), np.nanprod(holes, 1)
np.nanmax(holes, 0), np.nanmin(holes), np.nanargmax(holes), np.nanargmin(holes, 1), np.nancumsum(holes)
x @ y, x32 @ x32, ints @ ints, a @ b, a @ x[:6], x[:5] @ a, np.dot(strided, fortran.T), cube @ b
np.linalg.norm(x), np.linalg.norm(a), np.linalg.norm(a, axis=1), np.linalg.norm(x32, 1)
np.linalg.norm(x, np.inf), np.cross(a[:, :3], x[:3]), np.convolve(x, y[:4], "same")
sum(x), min(x), max(ints), any(x > 1), all(y > 0), np.add.reduce(a), np.add.outer(x, picks)
empty.mean(0), empty.sum(), empty @ b, empty.T @ empty, np.sort(empty), empty.cumsum(), np.diff(empty, 1, 0)
np.cov(x), np.cov(a, rowvar=False, bias=True), np.cov(z, z * z), np.corrcoef(x, ints)
"""
PRODUCTS = """
t = np.sin(np.arange(5050.0)).reshape(101, 50); t @ t.T, t @ t[::-1].T, t @ t[0]
t = np.exp(1j * np.arange(450.0)).reshape(50, 9); t @ t[:7].T
t = np.arange(n * 9000, dtype=np.float32).reshape(n, -1) % 5; t @ t.T, t @ t[0], t[0] @ t[1]
"""
SIGNALS = """
np.convolve(x[:4], y, "same"), np.convolve(x, y, "valid"), np.convolve(y, [h, np.inf])
np.correlate(x[:4], y, "same"), np.correlate(z, z[:4], "full")
np.gradient(a, h, 2), np.gradient(ints), np.trapezoid(a, dx=h, axis=0), np.trapezoid(x, y)
np.polyval(y[:n], x), np.hanning(8), np.hamming(1), np.blackman(n), np.interp(x, [0, 1], [2, 3], 7, 9)
"""
ORDER = """
np.sort(np.partition(x, 4)[:5]), np.partition(holes, -2, 1)[:, -2]
order = np.argpartition(ints, 9); np.sort(ints[order[:10]]), ints[order[9]], np.bincount(order)
np.unique(holes.round(), True, True, True)
np.setdiff1d(ints, picks), np.isin(ints, picks, invert=True)
np.percentile(a, [10, 50], 1), np.quantile(a, [0.1], keepdims=True)
np.histogram(ints, 17), np.histogram(x, 4, (-1, 1), weights=y), np.histogram(x, [0, h, 2], density=True)
np.histogram(np.arange(101) / 100, 50), np.histogram(np.arange(101) * 0.01, 100)
np.sort(np.sin(np.arange(900) ** 2)), np.sort(holes, 0)
np.argsort(np.arange(900) * 7919 % 101 - 50, kind="stable")
x32.sort(); np.unique(ints)
np.median(x), np.median(holes, 1)
np.nanmedian(holes), np.percentile(ints, 30)
np.searchsorted(np.cumsum(y), x + 3), np.searchsorted(np.arange(9), n, side="right")
np.bincount(ints + 9), np.bincount(octets % 4, y, 6), np.histogram(x, 5)
np.interp(x, np.arange(21) / 9 - 1, y), np.digitize(x, np.array([-1.0, 0.0, 1.0]))
np.searchsorted(np.sort(holes, None), holes), np.searchsorted(x[:0], h)
np.searchsorted(np.sort(holes, None), holes, "right")
"""
SNIPPETS = ELEMENTWISE + VIEWS + SELECTIONS + OVERLAPS + CREATION
SNIPPETS += REDUCTIONS + PRODUCTS + SIGNALS + ORDER


@pytest.mark.parametrize("source", list(filter(None, SNIPPETS.splitlines())))
def test_agrees_with_numpy(check, source):
    check(source)


@pytest.mark.parametrize(
    "source",
    [
        "x + picks",
        "a[:] = b",
        "x[:n] += x[: ints[0] + 20]",
        "x += y[None]",
        "a @ a",
        "a.reshape(7, -1)",
        "np.concatenate((a, b))",
        "empty.max()",
        "x[:: n - 3]",
        "np.zeros(-n)",
        "a.sum(2)",
        "1 if x > 0 else 0",
        "x[x > 0] = picks[:2]",
        "x[picks * 9]",
        "x[picks * 9] = 0",
        "x[a[0] > 0]",
        "x[:4][picks + 1]",
        "(x + 1)[21]",
        "octets + 300",
        "np.histogram(x, [1, 0, 2])",
        "np.average(a, 0, y[:1])",
        "np.pad(x, -n)",
    ],
)
def test_raises_what_numpy_does(snippet, source):
    function, *arguments = snippet(source)
    with pytest.raises(Exception) as expected:
        function.py_func(*map(fresh, arguments))
    with pytest.raises(expected.type):
        function(*map(fresh, arguments))


@pytest.mark.parametrize("shape", ["2**40, 2**40", "n, 2**31, 2**31", "n << 40, n << 40", "2**47"])
def test_an_array_that_is_too_large_is_not_made(snippet, shape):
    for result in ("t", "t.max()"):
        function, *arguments = snippet(f"t = np.zeros(({shape})); t[-1] = 1; {result}")
        with pytest.raises(MemoryError):
            function(*arguments)


def test_an_extent_of_one_is_stretched_whichever_call_came_first():
    @jit
    def add(a, b, counts):
        return a + b, a[: counts[0]] + b[: counts[1]]

    for first, second in [(4, 4), (1, 4), (4, 1), (1, 1), (0, 1), (4, 4)]:
        for counts in ([9, 9], [1, 9], [9, 1]):
            assert_agrees(add, np.arange(first) * 10, np.arange(second), np.array(counts))


def test_arguments_that_overlap_are_read_before_they_are_written():
    @jit
    def blend(source, target):
        target += 2 * source

    for source, target in [(0, 50), (0, 1), (1, 0), (0, 0), (0, 50)]:
        found, expected = np.arange(90.0), np.arange(90.0)
        blend(found[source:][:40], found[target:][:40])
        blend.py_func(expected[source:][:40], expected[target:][:40])
        assert_same(found, expected)


def test_arrays_are_values():
    @jit
    def relax(u, v, steps):
        grown = np.zeros(1)
        for step in range(steps):
            v[1:] = 0.5 * (u[1:] + u[:-1])
            u, v = v, u
            grown = np.append(grown if step % 3 else u[::2], v[step])
        return u, grown

    u, v = np.arange(9.0), np.ones(9)
    for steps in (0, 1, 6):
        assert_agrees(relax, u, v, steps)
    assert relax(u, v, 1)[0] is v


def test_a_returned_view_shares_and_keeps_its_memory():
    @jit
    def parts(table):
        made = table * 2
        return table[:, 1], made[::2], made.T

    table = np.arange(12.0).reshape(4, 3)
    column, rows, transposed = parts(table)
    assert np.shares_memory(column, table) and np.shares_memory(rows, transposed)
    del transposed
    assert_same(rows, 2 * table[::2])
    table.flags.writeable = False
    assert not parts(table)[0].flags.writeable


def test_a_function_runs_once(capsys):
    @jit
    def positives(x):
        print("counting", len(x))
        x[0] += 1
        return np.ones(((x > 0).sum(), x[0]))

    x = np.array([1, -1, 5])
    assert (positives(x).shape, x[0], capsys.readouterr().out) == ((2, 2), 2, "counting 3\n")


def test_a_long_sum_of_singles_is_as_accurate_as_numpys():
    terms = np.broadcast_to(np.float32(0.1), 10**8)
    total, exact = jit(lambda x: x.sum())(terms), float(np.float32(0.1)) * 10**8
    assert abs(total - exact) <= max(abs(terms.sum(dtype="f4") - exact), exact * 2**-24)


def test_long_products_of_singles_are_accurate():
    products = jit(lambda x: ((x.T @ x)[0, 0], (x[:, 0] @ x)[0], x[:, 0] @ x[:, 1]))
    terms = np.full((10**6, 2), 0.1, np.float32)
    np.testing.assert_allclose(products(terms), 10**4, rtol=2e-4)


def test_a_product_of_reshaped_arrays_is_tiled():
    product = jit(lambda a, b: a.reshape(-1, 64) @ b.reshape(64, -1))
    assert "tiled" in str(product.explain(np.ones(2**14), np.ones(2**14)))


def test_arguments_by_position_mean_what_they_do_in_numpy():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]

    compared = 0
    for name, routine in registry.FUNCTIONS.items():
        theirs = getattr(np, name[3:], None) if name.startswith("np.") else None
        is_written_in_python = inspect.isfunction(inspect.unwrap(theirs))
        if registry.is_routine(routine) and is_written_in_python:
            ours, compared = positional(routine)[1:], compared + 1
            assert ours == positional(theirs)[1 : len(ours) + 1], name
    assert compared > 100


def test_an_array_that_a_loop_rebinds_is_fused():
    @jit
    def decay(u, steps):
        for _ in range(steps):
            u = 0.5 * u + 1
        return u

    assert {"line": ANY, "expression": "0.5 * u", "temporary": None} in decay.explain(
        np.ones(9), 2
    ).arrays


def test_explain_says_what_is_fused():
    @jit
    def softmax(x):
        e = np.exp(x - 1)
        return e / e.sum()

    explanation = softmax.explain(np.ones(9))
    fates = {entry["expression"]: entry["temporary"] for entry in explanation.arrays}
    assert fates["x - 1"] is None and "several times" in fates["np.exp(x - 1)"]
    assert "`x - 1` is fused" in str(explanation)
    assert all(loop["vectorized"] for loop in explanation.loops)


@pytest.mark.parametrize("size", [0, 1, 15, 16, 31, 32, 33, 127, 128, 131, 515, 2051])
def test_a_lone_search_finds_every_position(size):
    @jit
    def positions(ordered, value):
        return np.searchsorted(ordered, value), np.searchsorted(ordered, value, "right")

    ordered = np.append(np.arange(size) // 3, [np.nan] * (size % 5))
    for value in [np.nan, *np.arange(-1, size // 3 + 2, 0.5)]:
        assert positions(ordered, value) == positions.py_func(ordered, value)
