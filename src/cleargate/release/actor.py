"""Who is running this command, where nobody gave a name."""

import getpass
import os
from contextlib import suppress

from cleargate.errors import InputError
from cleargate.files.git import git
from cleargate.model.release import person
from cleargate.suite.load import Suite

_CI_ACTORS = (
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_USER_ID",
)


def actor(suite: Suite) -> str | None:
    """Returns CI's actor, git's user or the login name, whichever is known first."""
    in_ci = next(filter(None, map(os.environ.get, _CI_ACTORS)), None)
    with suppress(InputError, KeyError, OSError):  # a container's user may have no name
        return person(in_ci or git(suite.folder, "config", "user.name") or getpass.getuser())
    return None
