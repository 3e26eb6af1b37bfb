"""`np.random` and `random`. After `np.random.seed(n)` the draws are those of NumPy's `RandomState`.

The generator is the Mersenne Twister of Matsumoto and Nishimura (1998). Each draw twists the one
word that it takes, which gives the same stream as twisting all at once, without a loop.
"""

import math
from typing import Any

import numpy as np

from .._jit.intrinsics import known, primitive, random_state, refuse, reinterpret
from .._jit.registry import implements

_WORDS, _LAG = 624, 397
# After the twister come its position, whether a normal draw is in store, and the halves of that.
_POSITION, _HAS_NORMAL, _NORMAL = range(_WORDS, _WORDS + 3)
_STATE_WORDS = _WORDS + 4


@implements("np.random.seed", "random.seed")
def seed(seed: Any) -> None:
    state, word = random_state(_STATE_WORDS), np.uint32(seed)
    for k in range(_WORDS):
        state[k] = word
        word = np.uint32(1812433253 * (word ^ (word >> 30)) + k + 1)
    state[_POSITION] = state[_HAS_NORMAL] = 0


def _word() -> Any:
    """32 random bits."""
    state = random_state(_STATE_WORDS)
    k = np.int64(state[_POSITION])
    following = k + 1 if k < _WORDS - 1 else 0
    y = (state[k] & 0x80000000) | (state[following] & 0x7FFFFFFF)
    y = (
        state[k + _LAG if k < _WORDS - _LAG else k + _LAG - _WORDS]
        ^ (y >> 1)
        ^ (-(y & 1) & 0x9908B0DF)
    )
    state[k], state[_POSITION] = y, following
    y ^= y >> 11
    y ^= (y << 7) & 0x9D2C5680
    y ^= (y << 15) & 0xEFC60000
    return y ^ (y >> 18)


def _uniform() -> Any:
    return ((_word() >> 5) * 2**26 + (_word() >> 6)) * 2.0**-53


def _below(count: Any) -> Any:
    """An integer from 0 to `count - 1`, by rejecting the bits that are too large."""
    most = np.uint64(count) - np.uint64(1)
    mask, value = np.uint64(2**64 - 1) >> primitive("clz", most), np.uint64(0)
    while most != 0:
        value = np.uint64(_word())
        if most >> 32:
            value = value << 32 | np.uint64(_word())
        value &= mask
        if value <= most:
            break
    return np.int64(value)


def _normal() -> Any:
    """By Marsaglia's polar method, which gives two at a time."""
    state = random_state(_STATE_WORDS)
    state[_HAS_NORMAL] ^= 1
    if not state[_HAS_NORMAL]:
        return reinterpret(np.uint64(state[_NORMAL]) << 32 | state[_NORMAL + 1], np.float64)
    while True:
        x, y = 2 * _uniform() - 1, 2 * _uniform() - 1
        square = x * x + y * y
        if 0 < square < 1:
            break
    scale = math.sqrt(-2 * math.log(square) / square)
    stored = reinterpret(scale * x, np.uint64)
    state[_NORMAL], state[_NORMAL + 1] = stored >> 32, stored
    return scale * y


def _exponential() -> Any:
    return -math.log(1 - _uniform())


def _laplace() -> Any:
    u = max(_uniform(), 2.0**-54)
    return math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u)


def _geometric(p: Any) -> Any:
    if not 0 < p <= 1:
        raise ValueError("a geometric distribution needs a probability above 0")
    return max(math.ceil(-_exponential() / math.log1p(-p)), 1)


def _gamma(shape: Any) -> Any:
    """Below 1 as Ahrens and Dieter do, and above it as Marsaglia and Tsang (2000)."""
    if not shape >= 0:
        raise ValueError("the shape of a gamma distribution cannot be negative")
    if shape == 0 or shape == 1:
        return _exponential() if shape else 0.0
    while shape < 1:
        u, v = _uniform(), _exponential()
        y = 0.0 if u <= 1 - shape else -math.log((1 - u) / shape)
        x = (u if u <= 1 - shape else 1 - shape + shape * y) ** (1 / shape)
        if x <= v + y:
            return x
    d = shape - 1 / 3
    while True:
        x = _normal()
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0:
            u = _uniform()
            if u < 1 - 0.0331 * x**4 or math.log(u) < 0.5 * x * x + d * (1 - v + math.log(v)):
                return d * v


def _poisson(mean: Any) -> Any:
    """By multiplying uniform draws, or from 10 on by Hörmann's transformed rejection (1993)."""
    if not 0 <= mean < 2.0**62:
        raise ValueError("the mean of a Poisson distribution is negative, or too large")
    if mean < 10:
        count, product, limit = -1, 1.0, math.exp(-mean)
        while product > limit:
            count, product = count + 1, product * _uniform()
        return max(count, 0)
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = _uniform() - 0.5, _uniform()
        rest = 0.5 - abs(u)
        count = math.floor((2 * a / rest + b) * u + mean + 0.43)
        if rest >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (rest >= 0.013 or v <= rest):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (rest * rest) + b)
            if math.log(height) <= count * math.log(mean) - mean - math.lgamma(count + 1):
                return count


def _beta(a: Any, b: Any) -> Any:
    if not (a > 0 and b > 0):
        raise ValueError("the parameters of a beta distribution must be positive")
    while a <= 1 and b <= 1:
        # Jöhnk's method, in logarithms since the powers may underflow.
        x, y = math.log(_uniform()) / a, math.log(_uniform()) / b
        total = np.logaddexp(x, y)
        if total <= 0:
            return math.exp(x - total)
    x = _gamma(a)
    return x / (x + _gamma(b))


def _binomial(trials: Any, p: Any) -> Any:
    """The middle one of the uniform draws has a beta distribution, and settles half the trials."""
    if trials < 0 or not 0 <= p <= 1:
        raise ValueError("a binomial distribution needs a count and a probability")
    count, p = 0, np.float64(p)
    while trials > 16:
        middle = (trials + 1) // 2
        x = _beta(middle, trials + 1 - middle)
        if x < p:
            count, trials, p = count + middle, trials - middle, (p - x) / (1 - x)
        else:
            trials, p = middle - 1, p / x
    for _ in range(trials):
        count += _uniform() < p
    return count


def _many(size: Any, dtype: Any, draw: Any, *parameters: Any) -> Any:
    for parameter in parameters:
        if np.ndim(parameter) != 0:
            refuse("the parameters of a draw must be numbers: scale the result instead")
    if size is None:
        return draw(*parameters)
    drawn = np.empty(size, dtype)
    for at in np.ndindex(drawn.shape):
        drawn[at] = draw(*parameters)
    return drawn


@implements(
    "np.random.random",
    "np.random.random_sample",
    "np.random.ranf",
    "np.random.sample",
    "random.random",
)
def random(size: Any = None) -> Any:
    return _many(size, np.float64, _uniform)


@implements("np.random.rand")
def rand(*shape: Any) -> Any:
    return random(shape if shape else None)


@implements("np.random.uniform")
def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.float64, lambda a, b: a + (b - a) * _uniform(), low, high)


@implements("np.random.standard_normal")
def standard_normal(size: Any = None) -> Any:
    return _many(size, np.float64, _normal)


@implements("np.random.randn")
def randn(*shape: Any) -> Any:
    return standard_normal(shape if shape else None)


@implements("np.random.normal")
def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.float64, lambda a, b: a + b * _normal(), loc, scale)


@implements("np.random.lognormal")
def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(normal(mean, sigma, size))


@implements("np.random.exponential")
def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.float64, lambda a: a * _exponential(), scale)


@implements("np.random.standard_exponential")
def standard_exponential(size: Any = None) -> Any:
    return _many(size, np.float64, _exponential)


@implements("np.random.gamma")
def gamma_draw(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.float64, lambda a, b: b * _gamma(a), shape, scale)


@implements("np.random.chisquare")
def chisquare(df: Any, size: Any = None) -> Any:
    return gamma_draw(df / 2, 2.0, size)


@implements("np.random.standard_t")
def standard_t(df: Any, size: Any = None) -> Any:
    return _many(size, np.float64, lambda half: _normal() * math.sqrt(half / _gamma(half)), df / 2)


@implements("np.random.laplace")
def laplace(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.float64, lambda a, b: a + b * _laplace(), loc, scale)


@implements("np.random.geometric")
def geometric(p: Any, size: Any = None) -> Any:
    return _many(size, np.int64, _geometric, p)


@implements("np.random.beta")
def beta(a: Any, b: Any, size: Any = None) -> Any:
    return _many(size, np.float64, _beta, a, b)


@implements("np.random.poisson")
def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    return _many(size, np.int64, _poisson, lam)


@implements("np.random.binomial")
def binomial(n: Any, p: Any, size: Any = None) -> Any:
    return _many(size, np.int64, _binomial, n, p)


@implements("np.random.randint")
def randint(low: Any, high: Any = None, size: Any = None) -> Any:
    low, high = (0, low) if high is None else (low, high)
    if low >= high:
        raise ValueError("the range of `randint` is empty")
    return _many(size, np.int64, lambda a, b: a + _below(b - a), low, high)


@implements("np.random.shuffle", "random.shuffle")
def shuffle(x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = _below(i + 1)
        held = x[i].copy() if isinstance(x[i], np.ndarray) else x[i]
        x[i] = x[j]
        x[j] = held


@implements("np.random.permutation")
def permutation(x: Any) -> Any:
    shuffled = np.arange(x) if isinstance(x, int) else np.array(x)
    shuffle(shuffled)
    return shuffled


@implements("np.random.choice")
def choice(a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    count = a if isinstance(a, int) else len(a)
    if p is not None:
        if not known(replace):
            refuse("`choice` takes `p` only with replacement")
        sums = np.cumsum(p)
        if len(sums) != count or count == 0 or not abs(sums[-1] - 1) < 1e-4 or np.min(p) < 0:
            raise ValueError("there must be a probability for each choice, and they must sum to 1")
        chosen = np.searchsorted(sums / sums[-1], random(size), "right")
    elif size is None or known(replace):
        chosen = randint(count, None, size)
    else:
        chosen = np.empty(size, np.int64)
        if chosen.size > count:
            raise ValueError("the sample is larger than the population")
        chosen[...] = permutation(count)[: chosen.size].reshape(chosen.shape)
    return chosen if isinstance(a, int) else np.take(np.asarray(a), chosen, 0)


# Those of `random` that differ from NumPy's in their parameters.


@implements("random.uniform")
def python_uniform(a: Any, b: Any) -> Any:
    return uniform(a, b)


@implements("random.gauss", "random.normalvariate")
def gauss(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return normal(mu, sigma)


@implements("random.expovariate")
def expovariate(lambd: Any = 1.0) -> Any:
    return _exponential() / lambd


@implements("random.randint")
def python_randint(a: Any, b: Any) -> Any:
    return randint(a, b + 1)


@implements("random.randrange")
def randrange(start: Any, stop: Any = None, step: Any = 1) -> Any:
    values = range(start) if stop is None else range(start, stop, step)
    return values[randint(len(values))]


@implements("random.choice")
def python_choice(seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("cannot choose from an empty sequence")
    return seq[_below(len(seq))]
