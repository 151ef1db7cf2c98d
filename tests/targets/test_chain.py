import pytest

import cleargate
from cleargate.errors import InputError, Refusal
from cleargate.suite.load import load_suite
from cleargate.targets.kinds import make_target
from tests.servers.model import Fault, in_turn

APP = """
    def search(input, passages=2):
        return [{"id": f"p{n}", "text": f"{input['q']} {n}"} for n in range(passages)]

    def shout(input, reply):
        return reply.upper()

    def loose(input):
        return ["a passage without an id"]
"""
FILES = {
    "app.py": APP,
    "sort/v1.md": "Sort {{ q }}",
    "reply/v1.md": "{{ q }}: {{ kind.topic }}{% for p in found %} [{{ p.id }}]{% endfor %}",
}
KIND = {"name": "kind", "prompts": "sort", "contract": {"type": "object", "required": ["topic"]}}
FOUND = {"name": "found", "python": "app.py:search", "sources": True}
REPLY = {"name": "reply", "prompts": "reply"}


@pytest.fixture
def chain(write, model):
    def suite(steps=(KIND, FOUND, REPLY), files=None, fixtures=None, **target):
        model.reply = lambda r: {"topic": "tax"} if r.text.startswith("Sort") else f"re {r.text}"
        target |= {"model": "openai/m", "base_url": model.url, "prompt": "v1", "chain": steps}
        return write(target, FILES | (files or {}), fixtures, {"q": "{{ 6*7 }}"})

    return suite


def test_each_step_sees_the_input_and_the_outputs_before_it(chain, draw):
    steps = (KIND, FOUND, REPLY, {"name": "loud", "python": "app.py:shout"})
    answer = draw(chain(steps, settings={"passages": 3}, price={"input": 1000, "output": 2000}))
    assert answer.text == "RE {{ 6*7 }}: TAX [P0] [P1] [P2]"
    assert [source["id"] for source in answer.sources] == ["p0", "p1", "p2"]
    assert list(answer.steps) == ["kind", "found", "reply"]
    assert (answer.input_tokens, answer.output_tokens) == (20, 10)
    assert answer.cost == pytest.approx(0.04)


def test_a_breach_names_its_step_and_ends_the_chain(chain, model):
    folder = chain()
    model.reply = {"subject": "tax"}
    run = cleargate.evaluate(folder)
    assert run.fixtures[0].status == "CONTRACT_VIOLATION"
    assert "step kind: the field topic is missing" in run.fixtures[0].reasons[0]
    assert len(model.requests) == 1


def test_a_step_without_an_answer_is_an_error(chain, model, draw):
    folder = chain()
    model.reply = in_turn({"topic": "tax"}, Fault(500))
    assert draw(folder).error.startswith("step reply: HTTP 500")


def test_a_field_that_an_earlier_step_did_not_give_is_a_violation(chain, draw):
    answer = draw(chain(files={"reply/v1.md": "{{ kind.urgency }}"}))
    assert answer.flaw.startswith("step reply: its prompt cannot be filled")


def test_passages_need_an_id_and_a_text(chain, draw):
    answer = draw(chain((KIND, FOUND | {"python": "app.py:loose"}, REPLY)))
    assert "step found: the passage" in answer.flaw


def test_a_prompt_may_compute_with_an_earlier_output(chain, draw):
    text = "{{ (found | list)[1].id }} {% for k, v in kind.items() %}{{ k }}={{ v }}{% endfor %}"
    assert draw(chain(files={"reply/v1.md": text})).text == "re p1 topic=tax"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"files": {"reply/v1.md": "{% for p in found %}{{ p.id }}{{ who }}{% endfor %}"}}, "who"),
        ({"files": {"sort/v1.md": "{{ found }}"}}, "'found' is undefined"),
        ({"settings": {"pasages": 1}}, "no step takes the setting 'pasages'"),
        ({"steps": (KIND, KIND)}, "uses the name kind twice"),
        ({"steps": (KIND, {"name": "x", "python": "app.py:shout"})}, "argument: 'reply'"),
        ({"steps": (KIND, {"name": "x"})}, "either a prompt or a function"),
        ({"steps": (KIND | {"prompt": "v1"},)}, "holds every step to a version"),
        ({"fixtures": [{"input": {"q": "a", "kind": "b"}}]}, "would hide"),
        ({"fixtures": [{"turns": [{"input": "a"}, {"input": "b"}]}]}, "could remember"),
    ],
)
def test_mistakes_are_found_before_any_call(chain, model, changes, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(chain(**changes))
    assert not model.requests


@pytest.mark.parametrize("edited", ["sort/v1.md", "reply/v1.md"])
def test_the_version_is_the_text_of_every_prompt(chain, edited):
    folder = chain()
    cleargate.record_baseline(folder)
    assert len(make_target(load_suite(folder)).setup.prompts) == 2
    (folder / edited).write_text(FILES[edited] + " Be brief.")
    with pytest.raises(Refusal, match="text of version v1 differs"):
        cleargate.evaluate(folder)


def test_a_step_can_stay_on_one_version(chain, model):
    folder = chain((KIND | {"prompt": "v1"}, FOUND, REPLY), {"reply/v2.md": "new"})
    cleargate.evaluate(folder, prompt="v2")
    assert [request.text for request in model.requests] == ["Sort {{ 6*7 }}", "new"]


def test_one_replayed_step_makes_the_answer_cached(chain, model, draw, tmp_path):
    assert not draw(chain(), cache=tmp_path / "cache").cached
    answer = draw(chain(settings={"passages": 1}), cache=tmp_path / "cache")
    assert answer.cached
    assert len(answer.sources) == 1
    assert len(model.requests) == 3
