from cleargate import evaluate
from cleargate.posts.delivery import post
from cleargate.posts.runs import answer_once
from cleargate.release.event import resolve


def answer(suite):
    arrival = resolve([str(suite)], "shop", "v2", None)
    return answer_once(
        arrival,
        lambda path, options: evaluate(path, prompt=options.prompt),
        lambda message: post(message, arrival.environment),
    )


def test_an_event_is_answered_once_with_the_report_in_its_thread(suite, slack, monkeypatch):
    for name, value in slack.bot_settings.items():
        monkeypatch.setenv(name, value)
    run, delivery = answer(suite)
    assert (run.verdict, delivery.posted, answer(suite)) == ("CLEAR", True, None)
    assert [file.name for file in slack.files] == ["shop-v2-CLEAR.html"]
