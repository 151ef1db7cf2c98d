"""`cleargate status`."""

from cleargate.cli import options as flags


def status(suite: flags.Suite, json: flags.Json = None) -> int:
    """Show the live version, last verdict, drift and queue. Exits 1 during a hold.

    Example: cleargate status my-suite && ./nightly-batch
    """
    from cleargate.reports.status_terminal import print_status
    from cleargate.status import status as status_of
    from cleargate.suite.load import load_suite

    loaded = load_suite(suite)
    flags.require_writable(json)
    found = status_of(loaded)
    print_status(found, loaded.argument)
    flags.write_json(json, found)
    return found.exit_code
