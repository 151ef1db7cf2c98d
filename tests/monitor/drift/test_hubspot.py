import random

import pytest

from cleargate.errors import InputError, Outage
from cleargate.monitor.drift import hubspot
from tests.monitor.drift.production import COLUMNS
from tests.servers.hubspot import TOKEN, HubSpot


@pytest.fixture
def server(production, monkeypatch):
    monkeypatch.setattr(hubspot, "SPACING", 0)
    monkeypatch.setattr(hubspot, "BACKOFF", (0, 0))
    with HubSpot([], {name: name.title() for name in COLUMNS[1:]}) as server:
        monkeypatch.setenv("HUBSPOT_BASE_URL", server.url)
        monkeypatch.setenv("HUBSPOT_TOKEN", TOKEN)
        yield server


def upload(production, server):
    for row in production.rows:
        row["record_id"] = row["record_id"].lstrip("0")
    server.contacts = [row | {"hs_object_id": row["record_id"]} for row in production.rows]
    random.Random(0).shuffle(server.contacts)


def test_the_search_gives_the_report_of_an_export(production, server):
    upload(production.reference().week(50, {"fast_track": 275, "standard": 225}), server)
    searched, exported = production.check("hubspot"), production.check()
    assert (searched.level, searched.source) == ("CRITICAL", "HubSpot")
    assert searched.model_dump(exclude={"source"}) == exported.model_dump(exclude={"source"})


@pytest.mark.slow
def test_10050_contacts_that_share_one_time_are_all_read(production, server):
    upload(production.week(50, {"standard": 10_050}, at="2026-12-08T10:00:00.000Z"), server)
    assert (production.check("hubspot").rows, len(server.searches)) == (10_050, 51)


def test_only_the_week_and_its_reference_are_fetched(production, server):
    for week in (45, 46, 50, 51):
        production.week(week, {"standard": 3})
    upload(production, server)
    assert [week.week for week in production.check("hubspot").history] == ["2026-W46", "2026-W50"]


def test_contacts_that_were_processed_again_do_not_shrink_the_past(production, server):
    upload(production.reference({"standard": 50}), server)
    production.check("hubspot", "2026-W49")
    for contact in server.contacts[:50]:
        contact["at"] = "2026-12-08T10:00:00Z"
    assert production.check("hubspot").reference_rows == 200


@pytest.mark.parametrize("listed", [True, False])
def test_an_unknown_property_is_refused(production, server, listed):
    upload(production.week(50, {"standard": 3}), server)
    server.lists_properties = listed
    production.configure(version="versoin")
    with pytest.raises(InputError, match=r"no column 'versoin' \(drift.version\)"):
        production.check("hubspot")


def test_a_passing_fault_is_retried(production, server):
    upload(production.week(50, {"standard": 3}), server)
    server.faults = [(429, {"message": "Secondly limit"}), (502, "Bad gateway")]
    assert production.check("hubspot").rows == 3


@pytest.mark.parametrize(
    "faults", [[(503, "Down")] * 3, [(200, "<html>")], [(200, {"results": [{}]})]]
)
def test_an_outage_is_no_empty_week(production, server, faults):
    server.faults = list(faults)
    with pytest.raises(Outage):
        production.check("hubspot")
    assert production.stored() == {}


def test_a_refused_token_is_not_echoed(production, server, monkeypatch):
    monkeypatch.setenv("HUBSPOT_TOKEN", "pat-wrong-0123456789")
    with pytest.raises(Outage, match=r"refused the token.*Bearer \[secret\]"):
        production.check("hubspot")


@pytest.mark.parametrize(
    ("name", "value"), [("HUBSPOT_TOKEN", "pat-01234\n56789"), ("HUBSPOT_BASE_URL", "http://[::1")]
)
def test_a_setting_that_cannot_be_sent_is_named(production, server, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        production.check("hubspot")


def test_a_property_that_was_cut_inside_an_emoji_is_read(production, server):
    upload(production.week(50, {"standard": 3}, message="Thanks \ud83d"), server)
    assert production.check("hubspot").rows == 3


def test_an_option_counts_as_one_whether_it_comes_as_its_value_or_its_label(production, server):
    server.options = {"path": {"opt_1": "Fast Track", "by_rule": "No idea"}}
    production.reference({"Fast Track": 300, "No idea": 200}).check(week="2026-W49")
    production.rows.clear()
    upload(production.week(50, {"opt_1": 300, "by_rule": 200}), server)
    report = production.check("hubspot")
    assert (report.level, report.reference_rows) == ("OK", 2000)
    assert report.history[-1].paths == {"by_rule": 0.4, "fast_track": 0.6}


def test_a_label_that_two_properties_share_is_refused(production, server):
    server.labels |= {"kind": "Inquiry Kind", "kind_2": "Inquiry kind"}
    production.configure(segments=["Inquiry Kind"])
    with pytest.raises(InputError, match="kind, kind_2"):
        production.check("hubspot")
