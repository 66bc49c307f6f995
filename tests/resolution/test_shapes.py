"""What the deep check sees in a record without any algebra."""

from types import SimpleNamespace

import numpy as np
import pytest

from extforge.linalg.packing import entry_bits
from extforge.resolution.checks import shape_fault
from extforge.resolution.generators import Generators


def fault(prime, place, value):
    """Of one vector of length 5, with this one entry."""
    resolution = SimpleNamespace(
        length=lambda *_: 5,
        field=SimpleNamespace(prime=prime),
        module=SimpleNamespace(is_unstable=False),
    )
    word = value << place * entry_bits(prime)
    return shape_fault(resolution, 2, 9, Generators(5, np.array([[word]], np.uint64)))


@pytest.mark.parametrize("prime", [2, 3, 5, 7])
def test_an_entry_must_lie_within_the_length(prime):
    assert fault(prime, 4, prime - 1) is None
    assert "past its length" in fault(prime, 5, 1)


@pytest.mark.parametrize("prime", [3, 5, 7])
def test_an_entry_must_be_less_than_the_prime(prime):
    assert "not reduced" in fault(prime, 2, prime)
