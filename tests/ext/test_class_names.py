import re

import pytest

from extforge import ExtforgeError
from extforge.degrees import Bidegree
from extforge.ext.names import check_class_text
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module


def checked(text, name="S_2", **options):
    return check_class_text(text, build_module(find_spec(name)), **options)


@pytest.mark.parametrize(
    ("text", "n", "s", "label"),
    [
        ("n", 31, 5, "n"),
        ("h0h2", 3, 2, ""),
        ("h0^3h3", 7, 4, ""),
        ("h_0^{3} h_{3}", 7, 4, ""),
        ("h1*g", 21, 5, ""),
        ("g h1", 21, 5, ""),
        ("h0d0", 14, 5, ""),
        ("g2", 44, 4, "g2"),
        ("Ph1", 9, 5, "Ph1"),
        ("P h_1", 9, 5, "Ph1"),
        ("P^2h1", 17, 9, ""),
        ("h1x_8_3_0 + x(9, 4, 0)", 9, 4, ""),
        (" mine = h2 + lambda h0 h2", 3, 1, "mine"),
        ("h2 + λh0h2", 3, 1, ""),
    ],
)
def test_classes_are_placed_without_a_resolution(text, n, s, label):
    found = checked(text, is_secondary=True)
    assert (found.bidegree.n, found.bidegree.s, found.label) == (n, s, label)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nonsense", '"nonsense" is no name'),
        ("h1 gg", '"gg" is no name'),
        ("nh0", '"nh0" is no name'),
        ("h123", '"h123" is no name'),
        ("x_1_1", '"x_1" is no name'),
        ("", "expected a class"),
        ("h0 +", "expected a class"),
        ("h0 + h1", "different bidegrees"),
        ("d0 e0", "only factors such as h0"),
        ("h2 + λ h0 h2", "needs --secondary"),
        ("g=h1", "a meaning of its own"),
    ],
)
def test_text_that_can_be_no_class(text, message):
    with pytest.raises(ExtforgeError, match=re.escape(message)):
        checked(text)


def test_names_depend_on_the_algebra_and_the_module():
    assert checked("b0", "C3").bidegree == Bidegree.at(s=2, t=12)
    assert checked("h1 x_0_0_0", "C2", of_sphere=False).bidegree == Bidegree.at(s=1, t=2)
    assert checked("g", of_sphere=False).bidegree == Bidegree.at(s=4, t=24)
    with pytest.raises(ExtforgeError, match="no generator in degree 4"):
        checked("h2", "ko")
    with pytest.raises(ExtforgeError, match="for a class of a module"):
        checked("g", "C2", of_sphere=False)
