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
    if {LIVE, "-h", "--help"}.isdisjoint(args):
        return
    _, unknown_flags = parser.parse_known_and_unknown_args([LIVE])
    if unknown_flags:
        about = "Call the suites' targets. Without it they are only validated."
        parser.getgroup("cleargate").addoption(LIVE, action="store_true", help=about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cleargate: a fixture or the verdict of a cleargate suite")
    patterns = config.getini("cleargate_suites")
    suites = [path for pattern in patterns for path in _suite_files(config, pattern)]
    config.stash[_SUITES] = suites
    if suites and config.args_source is not pytest.Config.ArgsSource.ARGS:
        # A suite outside testpaths would otherwise be left out without a word.
        here = config.invocation_params.dir
        folders = [(here / argument).resolve() for argument in config.args]
        inside = [path for path in suites if path.is_relative_to(here.resolve())]
        config.args += [str(path) for path in inside if not any(map(path.is_relative_to, folders))]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in _SUFFIXES:
        return None
    suites = parent.config.stash[_SUITES]
    is_listed = bool(suites) and file_path.resolve() in suites
    if not (is_listed or (parent.session.isinitpath(file_path) and _is_suite(file_path))):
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


def _suite_files(config: pytest.Config, pattern: str) -> list[Path]:
    full = config.rootpath / pattern
    matches = sorted(Path(full.anchor).glob(str(full.relative_to(full.anchor))))
    matches += [folder / f"suite{suffix}" for folder in matches for suffix in _SUFFIXES]
    files = [path for path in matches if path.suffix in _SUFFIXES and path.is_file()]
    if not files:
        raise pytest.UsageError(f"cleargate_suites: {pattern!r} matches no suite file.")
    return [file.resolve() for file in files]


def _is_suite(path: Path) -> bool:
    """Whether it names a target. Other plugins collect YAML files too."""
    return _TARGET.search(path.read_bytes()) is not None
