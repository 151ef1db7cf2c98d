import asyncio

import pytest

import cleargate
from tests.workshop import answering, fixture, say


def test_it_works_inside_a_running_event_loop(shop, model, capsys):
    suite = shop([fixture("A"), fixture("B")])
    model.reply = answering({"v2 B": say("slow")})

    async def notebook_cell():
        cleargate.record_baseline(suite, "v1", 2)
        return cleargate.evaluate(suite), cleargate.evaluate(str(suite), prompt="v2", draws=3)

    clear, blocked = asyncio.run(notebook_cell())
    assert (clear.verdict, clear.calls) == ("CLEAR", 2)
    assert (blocked.verdict, blocked.calls) == ("BLOCKED", 6)
    assert capsys.readouterr() == ("", "")


def test_a_bad_suite_raises_the_one_public_error(tmp_path):
    with pytest.raises(cleargate.CleargateError, match=r"has no suite\.yaml"):
        cleargate.evaluate(tmp_path)
