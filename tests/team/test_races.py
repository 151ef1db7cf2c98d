import pytest

from cleargate.ledger import Ledger, kinds
from cleargate.ledger.writing import append
from cleargate.suite.load import load_suite
from tests.team import races
from tests.workshop import fixture

pytestmark = pytest.mark.slow


def test_only_one_of_many_writers_follows_each_deployment(shop):
    races.only_one_of_many_writers_follows_each_deployment(load_suite(shop([fixture("A")])).store)


def test_of_two_releases_at_once_one_is_refused(office, model, command):
    races.of_two_releases_at_once_one_is_refused(office.first, office.second, model, command)
    assert len(office.shipped) == 2


def test_a_rollback_stops_a_release_that_is_recording_its_baseline(office, model, cli, command):
    races.a_rollback_stops_a_release_that_is_recording_its_baseline(
        office.first, model, cli, command
    )
    assert office.shipped == ["v1", "v2", "v1"]


def test_deployments_keep_their_order_beside_those_that_an_older_release_names(office):
    store, stale = office.ledger.store, office.ledger
    first = stale.live
    store.put(
        kinds.DEPLOYMENTS,
        store.next_id(kinds.DEPLOYMENTS),
        first.model_copy(update={"version": "old"}),
    )
    assert append(stale, first, None) is None
    for version in ("a", "b"):
        append(Ledger(store), first.model_copy(update={"version": version}), None)
    assert office.shipped == ["v1", "old", "a", "b"]
