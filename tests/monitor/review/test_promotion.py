import json

import pytest

from cleargate.monitor.review.masking import mask
from tests.monitor.review.desk import ME

A = '{"id": "A", "input": {"text": "A"}, "expect": {"path": "fast"}}'
BLOCK = "- id: A  # why\n  input: {text: A}\n  expect:\n    path: fast\n"


def disagreeing(desk, message="Please call", note="", **cells):
    desk.week({"slow": 1}, message=message, **cells).drift()
    [entry] = desk.entries()
    assert desk.review("disagree", entry.item.ref, "--path", "no", "--note", note, *ME).code == 0
    return f"R-{entry.item.ref}"


def listing(desk, fixtures):
    path = desk.folder / "suite.yaml"
    path.write_text(f"{path.read_text()}# Ours.\nfixtures: {fixtures}  # all of them\n")


def test_a_disagreement_becomes_a_fixture_with_no_personal_data(desk):
    desk.configure(drift={"inputs": {"text": "message", "sender": "email"}})
    said = "Write to Me@Corp.example or call +44 20 7946 0958 about the $1,250,000 audit"
    id = disagreeing(desk, said, "me@corp.example is a vendor", email="me@corp.example")
    printed = desk.review("promote")
    fixture = desk.suite.fixtures[-1]
    masked = "Write to masked@example.com or call [phone] about the $1,250,000 audit"
    assert (fixture.id, fixture.paths, fixture.tags) == (id, ("no",), ("regression",))
    assert fixture.input == {"text": masked, "sender": "masked@example.com"}
    assert "corp" not in (desk.folder / "fixtures.yaml").read_text().lower() + printed.out.lower()
    assert f"text (masked): {masked}" in printed.out
    assert fixture.rationale in printed.out
    assert "cleargate baseline shop --new\n" in printed.out
    assert "No disagreement waits" in desk.review("promote").out
    assert len(desk.suite.fixtures) == 3


def test_a_dry_run_shows_the_text_and_writes_nothing(desk):
    disagreeing(desk)
    assert "text: Please call" in desk.review("promote", "--dry-run").out
    assert len(desk.suite.fixtures) == 2
    assert desk.status()[1]["queue"]["to_promote"] == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.yaml", f"# Ours.\n{BLOCK}\n# The end.\n".encode()),
        ("f.yaml", BLOCK.replace("\n", "\r\n").rstrip().encode("utf-8-sig")),
        ("f.yaml", f"# Café\n{BLOCK}".encode("cp1252")),
        ("f.yaml", f"# Café\n{BLOCK}".encode("utf-16")),
        ("f.yaml", f"{BLOCK}  rationale: |\n    Two\n    lines\n# The end.\n".encode()),
        ("f.yaml", f"# Café 😀\nfixtures:\n  - {A}  # why\n".encode()),
        ("f.json", json.dumps([json.loads(A)], indent=2).encode()),
        ("f.jsonl", A.encode()),
    ],
)
def test_all_that_was_in_the_file_stays_as_it_was(desk, name, content):
    (desk.folder / name).write_bytes(content)
    listing(desk, name)
    text = 'no: {{ 6*7 }} # 日本語\n  "second" line'
    id = disagreeing(desk, text)
    assert desk.review("promote").code == 0
    assert {case.id: case.input["text"] for case in desk.suite.fixtures} == {"A": "A", id: text}
    after = (desk.folder / name).read_bytes()
    kept = next((at for at, byte in enumerate(content) if after[at] != byte), len(content))
    assert after.endswith(content[kept:])


def test_a_table_is_left_alone_and_the_suite_lists_a_new_file(desk):
    table = "fixture_id,input.text,expected_path\nA,A,fast\n"
    (desk.folder / "f.csv").write_text(table)
    listing(desk, "f.csv")
    id = disagreeing(desk)
    assert "from-reviews.yaml" in desk.review("promote").out
    assert [case.id for case in desk.suite.fixtures] == ["A", id]
    assert (desk.folder / "f.csv").read_text() == table
    end = '# Ours.\nfixtures: [f.csv, "from-reviews.yaml"]  # all of them\n'
    assert (desk.folder / "suite.yaml").read_text().endswith(end)


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [("string", "007", "007"), ("string", "no", "no"), ("number", "19,5", 19.5)],
)
def test_an_input_takes_the_type_that_the_contract_gives_it(desk, kind, cell, value):
    desk.configure(input_contract={"type": "object", "properties": {"text": {"type": kind}}})
    disagreeing(desk, cell)
    desk.review("promote")
    assert desk.suite.fixtures[-1].input == {"text": value}


def test_an_input_that_a_fixture_has_with_another_answer_is_left_out(desk):
    disagreeing(desk, "A")
    printed = desk.review("promote")
    assert (printed.code, "the fixture A, which expects" in printed.out) == (2, True)
    assert len(desk.suite.fixtures) == 2


def test_an_input_that_the_prompt_cannot_take_is_left_out(desk):
    desk.configure(drift={"inputs": {"other": "message"}})
    disagreeing(desk)
    printed = desk.review("promote")
    assert (printed.code, "text" in printed.out, len(desk.suite.fixtures)) == (2, True, 2)


def test_an_agreement_is_not_promoted(queued):
    id = queued.report["sample"][0]
    queued.review("agree", id, *ME)
    assert "no review disagrees" in queued.review("promote", id).out


def test_a_review_that_changed_after_its_promotion_is_pointed_out(desk):
    id = disagreeing(desk)
    desk.review("promote")
    desk.review("agree", id.removeprefix("R-"), *ME)
    assert "the review says slow" in desk.review("promote").out


@pytest.mark.parametrize(
    ("text", "personal", "masked"),
    [
        ("Thanks, ADA", {"Full Name": "Ada Example"}, "Thanks, [full_name]"),
        ("From Zoe\u0308", {"name": "Zo\u00eb Example"}, "From [name]"),
        ("From Zo\u00eb", {"name": "Zoe\u0308 Example"}, "From [name]"),
        ("Adamant", {"name": "Ada"}, "Adamant"),
        ("ref 12 34 56", {"account": "123456"}, "ref [account]"),
        ("(555) 010-0199", {}, "[phone]"),
        ("my card 4111 1111 1111 1111 was", {}, "my card [card] was"),
        ("4111-1111-1111-1112, 378282246310005", {}, "[card], [card]"),
        ("to DE89 3704 0044 0532 0130 00 now", {}, "to [iban] now"),
        ("IBAN GB82WEST12345698765432.", {}, "IBAN [iban]."),
        ("BE68 5390 0754 7034 from me", {}, "[iban] from me"),
        ("it is 078-05-1120; SSN: 078051120", {}, "it is [ssn]; SSN: [ssn]"),
        ("BE68 5390 0754 7034 then GB82 WEST 1234 5698 7654 32", {}, "[iban] then [iban]"),
        ("AB12 GB82\u00a0WEST\u00a01234\u00a05698\u00a07654\u00a032", {}, "AB12 [iban]"),
        ("refund order 4111111111111111", {}, "refund order [card]"),
        ("ssn is wrong, call 415-555-0199", {}, "ssn is wrong, call [phone]"),
        ("call 4915112345678", {}, "call [phone]"),
        ("call +49 30 1234 5678 901", {}, "call [phone]"),
        ("a.b+c@mail.example.org.", {}, "masked@example.com."),
        ("On 2026-12-07, 1.250.000 or 12500.50", {}, "On 2026-12-07, 1.250.000 or 12500.50"),
        ("Thanks, Li", {"name": "Li Wei"}, "Thanks, [name]"),
        ("thanks, li", {"name": "Li Wei"}, "thanks, [name]"),
        ("Thanks, Li", {"customer": "Li Wei"}, "Thanks, [customer]"),
        ("Can you do it? Do", {"name": "Do Minh"}, "Can you do it? [name]"),
        ("谢谢 李", {"name": "李 伟"}, "谢谢 [name]"),
        ("New order", {"city": "New York"}, "New order"),
        ("order 1002345678", {}, "order 1002345678"),
        (
            "Invoice no. 1002345678 and ORD-1002345679",
            {},
            "Invoice no. 1002345678 and ORD-1002345679",
        ),
        ("order #112-1234567-1234567", {}, "order #112-1234567-1234567"),
        ("order 1002345678", {"account": "1002345678"}, "order [account]"),
        ("About my order: 555-010-0199", {}, "About my order: [phone]"),
        ("order tel 5550100199", {}, "order tel [phone]"),
        ("It is 5550100199", {}, "It is [number]"),
        ("It is unknown", {"company": "unknown"}, "It is unknown"),
    ],
)
def test_masking(text, personal, masked):
    assert mask(text, personal) == masked


def test_a_personal_value_is_masked_as_a_number_too():
    order = {"call": 4915112345678, "items": [3, 4915112345678.0], "paid": True}
    masked = {"call": 0, "items": [3, 0.0], "paid": True}
    assert mask(order, {"phone": "+49 151 12345678", "children": "3"}) == masked


def test_a_newcomer_can_promote_a_made_up_execution(desk):
    kinds = {"score": {"type": "integer", "maximum": 30}, "tier": {"enum": ["gold", "tin"]}}
    inputs = {"text": "message", "score": "score", "tier": "tier"}
    desk.configure(drift={"inputs": inputs}, input_contract={"properties": kinds})
    drift = ("drift", desk.folder, "--week", "2026-W10")
    desk.cli(*drift, "--synthetic", "quiet", "--write", "s.csv")
    desk.cli(*drift, "--executions", "s.csv")
    ref = next(entry.item.ref for entry in desk.entries() if entry.item.path != "no")
    desk.review("disagree", ref, "--path", "no", *ME)
    assert desk.review("promote").code == 0
    assert desk.suite.fixtures[-1].input | {"text": ""} == {"text": "", "score": 30, "tier": "gold"}
