"""Random array expressions and assignments, against NumPy.

`STRIPMINE_SEEDS=100..2000 pytest -k random_arrays` runs other seeds.
"""

import os
import random

import numpy as np
import pytest
from agreement import assert_same

FIRST, END = map(int, os.environ.get("STRIPMINE_SEEDS", "0..60").split(".."))
DTYPES = "? i1 u1 i2 i4 u4 i8 f4 f8 f8 c16".split()
# No element is this. It surrounds each operand, so a read outside changes the result.
POISON = 113

# Each `#` is another expression. Small whole numbers keep all of these exact in any order.
FORMS = (
    "(# + #); (# + #); (# - 2 * #); (# * #); (# * 2); (# + 0.5); (-(# + 1)); (# == #); (#.real < #.real);"
    "np.maximum(#.real, #.real); np.where(#.real > 0, #, #); np.clip(#.real, 0, 2); abs(#.real);"
    "(#.real // 2); #.real.astype(np.float32); #.T; #.copy(); #[::-1]; #[..., ::-1]; #[1:]; #[:k];"
    "#[..., ::2]; #[..., :1]; #[None]; #[..., None]; #[..., k - 1 : k]; #.ravel(); np.diff(#);"
    "#.sum(-1, keepdims=True); #.sum(0)[None]; #.real.max(0, keepdims=True); #.cumsum(-1);"
    "#.real.argmin(-1, keepdims=True); #.any(0, keepdims=True); np.roll(#, k, -1); (# @ #)[None];"
    "np.concatenate((#, #)); a[a.real > 0]; #[np.arange(k) % 2 - 1]; #.reshape(-1, 2)"
).split(";")
PLACES = "[...] [...] [::-1] [1:] [:-1] [...,1:] [...,:k] [...,::2] .T[...]".split()
# `$` is an operand, and `@` a place in it.
STATEMENTS = [
    *["@ = #", "@ = #", "@ += #", "@ *= #", "np.add(@, #, out=@)"],
    *["$[$.real > 1] = #.sum()", "$[$.real < 1] += $.real.any()", "$[np.arange(k) % 2 - 1] += #"],
    *["$ = $[::-1].T", "$ = $ + $[::-1]", "t = $; $ = t.copy(); $ += #; t[:1] = 0"],
]


def expression(choose, depth):
    if depth == 0 or choose.random() < 0.15:
        return choose.choice("abc")
    first, *rest = choose.choice(FORMS).strip().split("#")
    return first + "".join(expression(choose, depth - 1) + text for text in rest)


def statement(choose):
    target, source = choose.choice("abc"), expression(choose, choose.randint(1, 2))
    if choose.random() < 0.2:
        # Writing to what may or may not be a copy is refused.
        return f"{target} = {source}" + ".copy()" * ("ravel" in source or "reshape" in source)
    if choose.random() < 0.4:
        source = f"({target}{choose.choice(PLACES)} + {source})"
    line = choose.choice(STATEMENTS).replace("@", "$" + choose.choice(PLACES))
    line = line.replace("#", f"{source}.real.astype($.dtype)").replace("$", target)
    return choose.choice(["", "", "for _ in range(k): ", "if b.sum() == 0: "]) + line


def operands(seed, dtypes, ranks):
    """Views of larger arrays, then `k`, and those arrays. Two views may be of the same one."""
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    extents = [choose.choice([0, 1, 2, 3, 4, 4, 9, 9, 19]) for _ in range(3)]
    extents = extents[:1] * 3 if choose.random() < 0.6 else extents
    views, bases = [], {}
    for position, (dtype, rank) in enumerate(zip(dtypes, ranks)):
        key = (dtype, rank) if choose.random() < 0.5 else position
        base = bases.setdefault(key, np.full([44] * rank, POISON).astype(dtype))
        shape = [choose.choice([extent] * 12 + [1, 1, extent + 1]) for extent in extents[-rank:]]
        if choose.random() < 0.4:
            view = base.ravel()[choose.randint(1, 3) :][: np.prod(shape)].reshape(shape)
        else:
            steps = [choose.choice([1, 1, 2, -1]) for _ in shape]
            view = base[tuple(slice(None, None, step) for step in steps)]
            view = view[tuple(slice(1, 1 + extent) for extent in shape)]
        view = view.T if choose.random() < 0.2 else view
        view[...] = numbers.integers(0 if dtype in "?u1u4" else -3, 4, view.shape)
        view += numbers.integers(-2, 3, view.shape) * 1j if dtype == "c16" else False
        views.append(view)
    return [*views, choose.randint(0, 3)], list(bases.values())


def outcome(function, arguments, bases):
    try:
        return function(*arguments), bases
    except (ValueError, IndexError, TypeError) as error:
        return next(it for it in (ValueError, IndexError, TypeError) if isinstance(error, it))


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_agrees_with_numpy(define, seed):
    choose = random.Random(seed)
    dtypes = choose.choices(choose.sample(DTYPES, 2), k=3)
    ranks = [choose.choice([1, 1, 2, 2, 2, 3]) for _ in dtypes]
    calls = [(choose.getrandbits(32), dtypes, ranks) for _ in range(3)]
    # Most random programs have a shape error, so all but some of those are passed over.
    while True:
        body = [statement(choose) for _ in range(choose.randint(0, 3))]
        source = "\n    ".join(
            ["@jit\ndef f(a, b, c, k):", *body, f"return {expression(choose, 3)}"]
        )
        function = define(source)
        expected = [outcome(function.py_func, *operands(*call)) for call in calls]
        errors = [it for it in expected if isinstance(it, type)]
        if TypeError not in errors and (len(errors) < len(calls) or choose.random() < 0.05):
            break
    print(source, dtypes, ranks)
    for call, wanted in zip(calls, expected):
        found = outcome(function, *operands(*call))
        if wanted is IndexError and found is not IndexError:
            # An index is checked where its element is read, which may be never or after a shape.
            assert found is ValueError or any(0 in it.shape for it in operands(*call)[0][:3])
        elif isinstance(wanted, type) or isinstance(found, type):
            assert found is wanted
        else:
            assert_same(found, wanted)
