import re

import pytest

from tests.commands import commands

COMMANDS = commands()


@pytest.mark.parametrize("group", ["", "review"])
def test_a_group_lists_each_command_with_its_whole_summary(group, cli):
    printed = " ".join(cli(*group.split(), "--help").out.split())
    for name, command in COMMANDS[group].commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in printed


@pytest.mark.parametrize(
    "usage",
    ["init [FOLDER]", "run SUITE...", "review agree SUITE ID...", "review promote SUITE [ID...]"],
)
def test_usage_is_in_the_order_that_one_types(usage, cli):
    printed = cli(*filter(str.islower, usage.split()), "--help")
    assert printed.out.startswith(f"Usage: cleargate {usage} [OPTIONS]\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_no_python_type_and_needs_no_clone(name, cli):
    assert re.findall(r"<\w.*?>|\{[A-Z]|fixtures/", cli(*name.split(), "--help").out) == []


def test_review_takes_its_suite_before_the_verb_too(cli):
    cli("init", "mine")
    printed = cli("review", "mine", "promote")
    assert (printed.code, printed.out) == (0, cli("review", "promote", "mine").out)
