import pytest

from tests.support.checkout import Checkout


@pytest.fixture
def checkout(tmp_path):
    return Checkout.of_example_set(tmp_path)
