"""A change to what answers must change the target's fingerprint, or an old run vouches for it."""

import pytest

from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures

MODEL = {"model": "openai/test", "prompt": "v1"}
FILES = {
    "prompts/v1.md": "{{ input }}",
    "app.py": "import json\ndef f(input):\n    from shop import rules\n    return rules.LIMIT\n",
    "shop/__init__.py": "",
    "shop/rules.py": "from .limits import LIMIT\nfrom . import rules\n",
    "shop/limits.py": "LIMIT = 1",
    "unused.py": "",
}


def target_of(folder):
    return build_prompts(load_fixtures(folder, Options())).current.identity.key


@pytest.mark.parametrize(
    "target",
    [
        {"python": "app.py:f"},
        {"chain": [{"name": "one", "python": "app.py:f"}]},
        MODEL | {"tools": "app.py:f"},
        MODEL | {"model": "scripted/app.py:f"},
        MODEL | {"mcp": {"command": "python app.py", "read_only": True}},
        MODEL | {"mcp": {"command": "python -m shop.rules", "read_only": True}},
    ],
)
def test_a_module_that_the_code_imports_is_part_of_the_target(write, target):
    before = target_of(folder := write(target, FILES))
    (folder / "unused.py").write_text("LIMIT = 2")
    assert target_of(folder) == before
    (folder / "shop/limits.py").write_text("LIMIT = 2")
    assert target_of(folder) != before


def test_a_models_headers_are_part_of_the_target_but_its_key_is_not(write):
    first, other, rotated = (
        target_of(write(MODEL | {"headers": {"x-route": route, "x-api-key": key}}, FILES))
        for route, key in (("a", "first"), ("b", "first"), ("a", "second"))
    )
    assert first == rotated != other


def test_a_broken_pattern_of_version_files_is_named(write, cli):
    printed = cli("validate", write({"python": "app.py:f", "version_files": "shop/**.x"}, FILES))
    assert printed.code == 2
    assert "suite.yaml" in printed.err
    assert "'shop/**.x'" in printed.err
