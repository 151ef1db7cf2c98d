import gc
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from cleargate import credentials, redaction
from cleargate.cli import invoke
from cleargate.credentials import NAMES
from cleargate.flows.server import NO_TELEMETRY, prefect_server
from cleargate.targets.http import client
from tests.servers import clouds
from tests.servers.model import ModelServer
from tests.servers.slack import SlackServer
from tests.workshop import Printed, say, write_suite

SLOW_TO_START = ("prefect", "model", "browser")

# The tests must never reach a developer's own keys, store or Prefect server.
_PREFIXES = ("PREFECT_", "SLACK_", "HUBSPOT_", "GITHUB_", "GITLAB_", "OLLAMA_")
for _name in list(os.environ):
    if _name in NAMES or _name.startswith(_PREFIXES):
        del os.environ[_name]
os.environ.pop("CLEARGATE_STORE", None)
os.environ.update(NO_TELEMETRY, AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
# llama.cpp's threads spin while they wait for each other, so beside other tests one is fastest.
os.environ["CLEARGATE_LOCAL_THREADS"] = "1"
# A shell's background job ignores Ctrl-C, and so would every process that a test has to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As in the command line: frequent collections would walk all that is imported, and find little.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _prefect_home(tmp_path_factory):
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


@pytest.fixture(autouse=True)
def _in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.0005)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no test cuts the power
    monkeypatch.setattr(credentials, "_from_blocks", {})
    monkeypatch.setattr(redaction, "_tags", {})


@pytest.fixture
def model():
    with ModelServer(say()) as server:
        yield server


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """Bedrock and Vertex, with a region and a project, but no credentials anywhere."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    variables = {
        "AWS_REGION": clouds.AWS_REGION,
        "AWS_CONFIG_FILE": tmp_path / "aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
        "BOTO_CONFIG": tmp_path / "boto",
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop-1",
        "CLOUD_ML_REGION": "us-east5",
        "CLOUDSDK_CONFIG": tmp_path / "gcloud",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with clouds.CloudServer() as server:
        yield server


@pytest.fixture
def without_sockets(model):
    with model.without_sockets():
        yield


@pytest.fixture
def slack(monkeypatch):
    """Posts go to it, by webhook."""
    with SlackServer() as server:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", server.webhook_url)
        yield server


@pytest.fixture
def shop(tmp_path, model):
    """Writes the suite `shop` on the stand-in model: see `write_suite`."""
    return lambda fixtures, **keys: write_suite(tmp_path / "shop", model.url, fixtures, **keys)


@pytest.fixture
def cli(capsys):
    """The command line, inside this process."""

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(argument) for argument in arguments])
        return Printed(code, *capsys.readouterr())

    return run


@pytest.fixture
def command():
    """The command line, as a process of its own. Keywords are environment variables."""

    def run(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "cleargate", *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return Printed(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def prefect_url(_prefect_home):
    """One real server, with all its services, for the whole test run."""
    with prefect_server({"PREFECT_UI_ENABLED": "0"}) as url:
        yield url


@pytest.fixture
def closed_port():
    """Bound for the length of the test, but never listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def eventually():
    """Waits for another process to make something true, and gives it."""

    def wait(look, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := look()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)
        return found

    return wait


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share something slow to start run in one process, as do those of one file."""
    for item in items:
        shared = [name for name in SLOW_TO_START if item.get_closest_marker(name)]
        if shared:
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.stem))
