"""The hooks that pytest loads in every project. They import nothing more until a suite is found."""

import re
from collections.abc import Generator
from pathlib import Path

import pytest

LIVE = "--live-api"
_SUFFIXES = (".yaml", ".yml", ".json")
_SUITES = pytest.StashKey[list[Path]]()
_COLLECTED = pytest.StashKey[bool]()
_TARGET = re.compile(rb'^target\s*:|"target"\s*:', re.MULTILINE)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("cleargate_suites", "Suite files or folders to collect; globs work.", "args")
    group = parser.getgroup("cleargate")
    group.addoption(
        "--cleargate-tag",
        action="append",
        metavar="TAG",
        help="Only fixtures with this tag. Repeatable.",
    )
    group.addoption("--cleargate-prompt", metavar="VERSION", help="The version to run.")
    group.addoption("--cleargate-model", metavar="PROVIDER/NAME", help="The model to run it on.")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    """A project may have a --live-api of its own, so ours is added late and only on demand."""
    yield
    if {LIVE, "-h", "--help"} & {*args} and parser.parse_known_and_unknown_args([LIVE])[1]:
        about = "Call the suites' targets. Without it they are only validated."
        parser.getgroup("cleargate").addoption(LIVE, action="store_true", help=about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cleargate: a fixture or the verdict of a cleargate suite")
    suites = [path for one in config.getini("cleargate_suites") for path in _listed(config, one)]
    config.stash[_SUITES] = suites
    if suites and config.args_source is not pytest.Config.ArgsSource.ARGS:
        # A suite outside testpaths would otherwise be left out without a word.
        here = config.invocation_params.dir
        folders = [(here / one).resolve() for one in config.args]
        inside = [path for path in suites if path.is_relative_to(here.resolve())]
        config.args += [str(path) for path in inside if not any(map(path.is_relative_to, folders))]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in _SUFFIXES:
        return None
    listed = (suites := parent.config.stash[_SUITES]) and file_path.resolve() in suites
    if not (listed or (parent.session.isinitpath(file_path) and _is_suite(file_path))):
        return None
    from cleargate.pytest_items import SuiteFile

    parent.config.stash[_COLLECTED] = True
    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None]:
    if not config.stash.get(_COLLECTED, False):
        return (yield)
    from cleargate.pytest_items import add_verdicts, select

    select(config, items)
    yield
    return add_verdicts(items)


def _listed(config: pytest.Config, pattern: str) -> list[Path]:
    full = config.rootpath / pattern
    matches = sorted(Path(full.anchor).glob(str(full.relative_to(full.anchor))))
    matches += [one / f"suite{suffix}" for one in matches for suffix in _SUFFIXES]
    files = [one for one in matches if one.suffix in _SUFFIXES and one.is_file()]
    if not files:
        raise pytest.UsageError(f"cleargate_suites: {pattern!r} matches no suite file.")
    return [file.resolve() for file in files]


def _is_suite(path: Path) -> bool:
    """Other plugins collect YAML files too."""
    return _TARGET.search(path.read_bytes()) is not None
