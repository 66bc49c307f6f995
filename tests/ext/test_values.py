"""Classes, cosets and maps as values, against the tables that are written from them."""

from dataclasses import replace

import numpy as np
import pytest

import extforge
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass
from extforge.ext.massey import bracket

AT = Bidegree(n=8, s=3)


def of(*vector, prime=3, at=AT):
    return ExtClass(prime, at, np.array(vector))


def test_classes_form_a_vector_space():
    x, y = of(1, 2), of(2, 2)
    assert (x + y, x - y, -x) == (of(0, 1), of(2, 0), of(2, 1))
    assert 2 * x == x * 5 == x * (3**50 - 1) == x + x
    assert x
    assert not x - x
    assert (3 * x).is_zero
    assert (str(x), str(3 * x)) == ("x_8_3_0 + 2 x_8_3_1", "0")


def test_equal_classes_have_one_hash_whatever_their_labels():
    x = of(1, 0, prime=2)
    same = [x, replace(x, label="c0"), replace(x, lambda_part=np.array([0]))]
    assert len({*same}) == 1
    others = [of(1, 0), of(1, 0, prime=2, at=AT + AT), replace(x, lambda_part=np.array([1]))]
    assert len({x, *others}) == 4
    assert replace(of(0, 0, prime=2), lambda_part=np.array([1]))


@pytest.mark.parametrize("other", [of(1, 2, at=AT + AT), of(1, 2, prime=5), of(1)])
def test_classes_of_different_groups_have_no_sum(other):
    with pytest.raises(ExtforgeError, match="different groups"):
        of(1, 2) + other


def test_a_sum_that_could_carry_into_lambda_is_refused():
    x = replace(of(1, prime=2), lambda_part=np.array([0]))
    with pytest.raises(ExtforgeError, match="modulo λ²"):
        x + x


def test_values_are_found_a_class_at_a_time():
    with extforge.resolve("S_2", stem=16, max_s=6)._answers({}) as answers:
        ext, d2, read = (
            answers.structure.ext,
            answers.structure.computed_d2(),
            answers.structure.read,
        )
        h0, h1, h3, h4 = (read(name) for name in ("h0", "h1", "h3", "h4"))
        assert d2(h4) == read("h0 h3^2")
        assert d2(h3).is_zero
        assert d2(read("Ph1")) is None
        times_h0 = ext.hopf_map(h0.bidegree)
        assert times_h0(h3) == read("h0 h3")
        assert times_h0(read("h0^6")) is None
        assert bracket(ext, ext, [h0, h1], h0, answers.structure.solver) == (read("h1^2"), [])
