from dataclasses import field, replace

import pytest

from cleargate.model.value import slotted_value_class, value_class


@pytest.fixture(params=[value_class, slotted_value_class])
def price(request):
    @request.param
    class Price:
        amount: int
        source: str = field(default="list", compare=False)
        key: str = field(default="", repr=False)

    return Price


def test_values_are_equal_and_hash_alike_if_their_compared_fields_are(price):
    assert price(1) == price(1, source="offer")
    assert price(1) != price(2)
    assert price(1) != price(1, key="other")
    assert len({price(1), price(1, source="offer"), price(2)}) == 2


def test_values_of_different_classes_differ(price):
    class Discount(price):
        pass

    assert price(1) != Discount(1)
    assert price(1) != (1, "list", "")


@pytest.mark.parametrize("decorator", [value_class, slotted_value_class])
def test_a_class_keeps_its_own_method(decorator):
    @decorator
    class Key:
        text: str

        def __repr__(self):
            return "a key"

    assert repr(Key("secret")) == "a key"


def test_a_value_shows_its_fields_except_the_hidden_ones(price):
    changed = replace(price(1, key="hidden"), amount=2)
    assert repr(changed).endswith("Price(amount=2, source='list')")
