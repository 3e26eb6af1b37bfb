"""Structured arrays, named tuples and subclasses as arguments of `@jit` functions."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
import stripmine
from stripmine import jit

Point = namedtuple("Point", "x y")
Size = namedtuple("Size", "width height")
ORIGIN = Point(0, 0.5)
UNUSED = ["U8", "S3", "U0", "O", "M8[D]", "m8[s]", "c16", "f2", "g", ">f8", "V5", "(2,)U1", "u1,O"]
LAYOUTS = {"dense": slice(None), "strided": slice(None, None, -2)}


@jit
def same(x):
    return x


@jit
def first(x):
    return x[0]


@jit
def double_prices(rows):
    for i in range(len(rows)):
        rows[i]["price"] *= 2


@jit
def reverse(rows, into):
    for i in range(len(rows)):
        into[-1 - i] = rows[i]


def table(unused, align=False):
    rows = np.zeros(6, np.dtype([("tag", "u1"), ("other", unused), ("price", "f8")], align=align))
    rows["other"], rows["price"] = np.arange(6).reshape(6, *[1] * (rows["other"].ndim - 1)), 1.5
    return rows


@pytest.mark.parametrize(
    "name", ["return", "entry day", "größe", "2nd", "f64", "a'\"b", "_", "size"]
)
def test_a_field_may_have_any_name(name):
    @jit
    def swap(rows):
        for row in rows:
            row[name], row["entry_day"] = row["entry_day"], row[name]
        return rows.copy()

    rows = np.array([(1, 2.0), (3, 4.0)], [(name, "i2"), ("entry_day", "f8")])
    copy = swap(rows)
    assert (copy.dtype, copy.tolist()) == (rows.dtype, [(2, 1.0), (4, 3.0)])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("unused", UNUSED)
def test_an_unused_field_may_have_any_dtype(unused, align, layout):
    rows, expected = table(unused, align), table(unused, align)
    double_prices(rows[LAYOUTS[layout]])
    expected["price"][LAYOUTS[layout]] = 3
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize("unused", ["U8", "O"])
def test_unused_fields_in_a_record_and_under_overlap(unused):
    @jit
    def add(row, source, target):
        for i in range(len(target)):
            target[i]["price"] += source[i]["price"] + row["price"]

    rows, expected = table(unused), table(unused)
    add(rows[0], rows[:4:2], rows[2::2])
    add.py_func(expected[0], expected[:4:2], expected[2::2])
    assert rows.tolist() == expected.tolist()


def test_records_are_copied_with_their_unused_fields():
    rows, into = table("U8"), table("U8")
    reverse(rows, into)
    assert into.tolist() == rows[::-1].tolist()
    with pytest.raises(TypeError, match="Python objects"):
        reverse(table("O"), table("O"))


def test_a_selection_of_fields_leaves_the_others_alone():
    rows, into = table("i4"), table("i4")
    rows["price"], rows["other"] = range(6), -1
    reverse(rows[["price", "tag"]], into[["price", "tag"]])
    assert into.tolist() == [(0, k, 5.0 - k) for k in range(6)]


def test_using_a_field_of_another_dtype_is_refused():
    with pytest.raises(TypeError, match="`price` has the type <U8"):
        double_prices(np.zeros(2, [("price", "U8")]))


def test_named_tuples_keep_their_class():
    @jit
    def pick(a, b, flag):
        if flag:
            return a
        return b

    @jit
    def nested(p):
        return same(p), (pick(p, ORIGIN, False), p[:], p.y)

    for value in (Point(1, 2.0), Size(1, 2.0), (1, 2.0), Point(Size(1, 2), None)):
        assert repr(same(value)) == repr(value)
    assert repr(pick(Point(1, 2), Size(3, 4), False)) == repr(Size(3, 4))
    expected = Point(1, 2.0), (ORIGIN, (1, 2.0), 2.0)
    assert repr(pickle.loads(pickle.dumps(nested))(Point(1, 2.0))) == repr(expected)


class Centimetres(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(index) / 100


class Reversed(tuple):
    def __getitem__(self, index):
        return super().__getitem__(-1 - index)


class Labelled(np.ndarray):
    label = "only an attribute"


MASKED = np.ma.array([1e9, 2.0], mask=[True, False])


@pytest.mark.parametrize(
    "value",
    [MASKED, np.ones(2).view(Centimetres), np.ones((2, 2)).view(np.matrix), Reversed((1, 2))],
    ids=lambda value: type(value).__name__,
)
def test_a_class_that_redefines_elements_is_refused(value):
    @jit
    def from_closure():
        return value[0]

    # This call leaves a specialization that the same dtype and rank would fit.
    assert first(np.ones(2)) == 1
    for call in (lambda: first(value), lambda: first((value,)), from_closure):
        with pytest.raises(TypeError, match=f"is a {type(value).__name__}, whose class changes"):
            call()


def test_a_kernel_refuses_a_masked_array():
    pick = stripmine.compile("kernel pick(x: f64[n], at: i64) -> f64 { x[at] }").pick
    for arguments in ((MASKED, 0), (np.ones(2), np.ma.array(0, mask=True))):
        with pytest.raises(TypeError, match="MaskedArray"):
            pick(*arguments)


def test_other_subclasses_are_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "mapped", "f8", "w+", shape=2)
    mapped[0] = 7
    assert (first(mapped), first(np.ones(2).view(Labelled))) == (7, 1)
    rows = table("U8").view(np.recarray)
    double_prices(rows)
    assert rows.price.tolist() == [3] * 6
