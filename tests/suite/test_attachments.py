import base64
import json

import pytest

from cleargate import limits
from cleargate.suite.load import load_suite
from tests.servers.loopback import LoopbackServer, Raw
from tests.workshop import fixture, say

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels" * 20
PDF = b"%PDF-1.4\npages"
PNG_64, PDF_64 = (base64.b64encode(data).decode() for data in (PNG, PDF))


@pytest.fixture
def scans(shop):
    def write(prompt="Before {{ photo }} after", target=None, **keys):
        input = {"photo": {"$file": "a.jpg"}, "bill": {"$file": "b.pdf"}}
        suite = shop([fixture("A", input=input)], target=target, **keys)
        (suite / "prompts/v1.md").write_text(prompt)
        (suite / "a.jpg").write_bytes(PNG)
        (suite / "b.pdf").write_bytes(PDF)
        return suite

    return write


@pytest.mark.parametrize(
    ("target", "kinds"),
    [
        ({}, ["text", "image_url", "text", "file"]),
        ({"api": "responses"}, ["input_text", "input_image", "input_text", "input_file"]),
        (
            {"model": "anthropic/test", "params": {"max_tokens": 9}},
            ["text", "image", "text", "document"],
        ),
    ],
)
def test_files_go_as_each_providers_parts(scans, cli, model, target, kinds):
    printed = cli("run", scans(target=target))
    assert (printed.code, model.refused) == (0, []), printed.text
    parts = model.requests[0].messages[0]["content"]
    assert [part["type"] for part in parts] == kinds
    assert PNG_64 in json.dumps(parts[1])
    assert "image/png" in json.dumps(parts[1])
    assert PDF_64 in json.dumps(parts[3])
    assert "never sent" not in printed.text


def test_a_file_is_stored_once_and_shown_in_the_report(scans, cli, tmp_path):
    suite = scans()
    for _ in range(2):
        assert cli("run", suite, "--draws", 3, "--html", "report.html").code == 0
    stored = sorted(path.read_bytes() for path in suite.glob(".cleargate/*/attachments/*"))
    assert stored == [PDF, PNG]
    page = (tmp_path / "report.html").read_text()
    assert page.count(f'src="data:image/png;base64,{PNG_64}"') == 1
    assert f'href="data:application/pdf;base64,{PDF_64}"' in page


def test_a_fixture_follows_its_files_content_and_not_its_name(scans):
    suite = scans()
    before = load_suite(suite).fixtures[0].fingerprint
    (suite / "a.jpg").rename(suite / "c.png")
    (suite / "fixtures.yaml").write_text(
        (suite / "fixtures.yaml").read_text().replace("a.jpg", "c.png")
    )
    assert load_suite(suite).fixtures[0].fingerprint == before
    (suite / "c.png").write_bytes(PNG + b"!")
    assert load_suite(suite).fixtures[0].fingerprint != before


def test_a_datasets_column_of_paths_reaches_a_function(scans, cli):
    target = {"python": "app.py:read", "arguments": "keywords", "model": None, "base_url": None}
    dataset = {"file": "rows.csv", "input": {"scan": "file"}, "expect": {"$": "kind"}}
    suite = scans(
        target=target, datasets=[dataset], attachments=["scan"], output_contract=None, routing=None
    )
    (suite / "fixtures.yaml").unlink()
    (suite / "rows.csv").write_text("file,kind\na.jpg,PNG\nb.pdf,PDF\n")
    (suite / "app.py").write_text("def read(scan):\n    return scan.read_bytes()[1:4].decode()")
    assert cli("baseline", suite).code == 0
    baseline = json.loads((suite / "baseline.json").read_text())
    assert [entry["passes"] == entry["draws"] for entry in baseline["fixtures"].values()] == [
        True,
        True,
    ]
    assert list(baseline["fingerprints"]["files"]) == ["app.py"]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (None, "no such file"),
        (b"<svg/>", "not a PNG"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (PNG * 9, "over the limit"),
        (PNG.ljust(999), "together"),
    ],
)
def test_a_file_that_cannot_be_sent_stops_before_any_call(
    scans, cli, model, monkeypatch, data, said
):
    monkeypatch.setattr(limits, "ATTACHMENT_BYTES", 1000)
    path = scans() / "a.jpg"
    path.write_bytes(data) if data else path.unlink()
    printed = cli("run", path.parent)
    assert (printed.code, model.requests) == (2, [])
    assert said in printed.err
    assert "fixture A" in printed.err


def test_each_step_of_a_chain_gets_only_the_files_that_it_names(scans, cli, model):
    steps = [
        {"name": "read", "prompts": "read"},
        {"name": "kind", "python": "app.py:kind"},
        {"name": "reply", "prompts": "prompts"},
    ]
    suite = scans("Sort this {{ kind }}: {{ read }}", target={"chain": steps})
    (suite / "read").mkdir()
    (suite / "read/v1.md").write_text("Read {{ photo }}")
    (suite / "app.py").write_text("def kind(input):\n    return input['bill'].read_text()[1:4]")
    model.reply = lambda request: "words" if request.text.startswith("Read") else say()
    printed = cli("run", suite)
    assert (printed.code, model.refused) == (0, []), printed.text
    first, last = (request.messages[0]["content"] for request in model.requests[:2])
    assert [part["type"] for part in first] == ["text", "image_url"]
    assert (PNG_64 in json.dumps(first), last) == (True, "Sort this PDF: words")


def test_an_endpoint_gets_data_addresses(scans, cli):
    bodies = []

    class Endpoint(LoopbackServer):
        def handle(self, incoming):
            bodies.append(json.loads(incoming.content))
            return Raw(say())

    with Endpoint() as server:
        body = {"image": "{{ photo }}", "files": [{"url": "{{ input.bill }}"}]}
        http = {"url": server.origin, "read_only": True, "body": body}
        target = {"http": http, "model": None, "base_url": None, "prompt": None}
        printed = cli("run", scans(target=target))
    assert printed.code == 0, printed.text
    assert bodies[0] == {
        "image": f"data:image/png;base64,{PNG_64}",
        "files": [{"url": f"data:application/pdf;base64,{PDF_64}"}],
    }
