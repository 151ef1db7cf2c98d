import json
from pathlib import Path

WORDS = json.loads(Path(__file__).with_name("words.json").read_text())


def answer(input, sure):
    teams = [team for word, team in WORDS.items() if word in input["message"]]
    return {"team": teams[0] if teams else "sales", "confidence": sure}
