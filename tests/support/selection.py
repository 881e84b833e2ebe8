"""Which tests run, and in what order."""

# Each of these starts a Forge process, Temporal, Gitea, PostgreSQL, Squid or a browser.
SERVER_FIXTURES = {"forge", "shared_home", "own_home", "gitea", "postgres", "postgresql", "chromium", "squid"}
# These play whole runs in the test's own process, which takes a second or more of git and sandboxes.
RUN_FIXTURES = {"bench", "desk"}


def select(tests, config):
    unwanted = [name for name in ("demo_model", "live", "npm_agents") if not config.getoption(name)]
    tests = [test for test in tests if not any(map(test.get_closest_marker, unwanted))]
    if config.getoption("quick"):
        tests = list(_quick(tests))
    # A long test asks for a longer timeout. If it started last, the other processes would sit idle until it ended.
    return sorted(tests, key=lambda test: not test.get_closest_marker("timeout"))


def _quick(tests):
    """No test that starts a server or is marked slow or podman, and few of those that play a run.

    It keeps the first run in each file. A ticket's run takes longer, so it keeps the first of those in each folder.
    """
    places_with_a_run = set()
    for test in tests:
        fixtures = _fixtures_of(test)
        if fixtures & SERVER_FIXTURES or test.get_closest_marker("slow") or test.get_closest_marker("podman"):
            continue
        if fixtures & RUN_FIXTURES:
            place = test.path.parent if "desk" in fixtures else test.path
            if place in places_with_a_run:
                continue
            places_with_a_run.add(place)
        yield test


def _fixtures_of(test):
    """A fixture that has a variant for each server names the server in its parameter."""
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else ()
    return {*test.fixturenames, *(each for each in parameters if isinstance(each, str))}
