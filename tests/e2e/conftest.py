"""Fixtures for every end-to-end test."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Guest, Nobody, Process  # noqa: E402
from harness.page import start_browser  # noqa: E402

# A shell starts background jobs with SIGINT ignored, and nohup with SIGHUP. The programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# The files of `./dev test --quick`: the engine, each command and each output.
CORE = """aggregations attaching builtins c_values call_counts callers calls children control_flow filters_and_limits
    first_steps flight_history forks gdb_tracepoints kernel_probes late_libraries line_counts locations locks maps options
    outputs_agree patching perfetto profile_exports refusals released_files reports return_probes running_totals signals
    stat syscalls threads toy_feature why""".split()


@pytest.fixture(autouse=True)
def end_started_processes() -> Iterator[None]:
    yield
    Process.end_all()


@pytest.fixture(params=["jump", "trap"])
def entry(request: pytest.FixtureRequest) -> list[str]:
    """Runs a test twice: the options for the usual ways into a probe, then for traps only."""
    return ["--entry", "trap"] if request.param == "trap" else []


@pytest.fixture
def nobody() -> Iterator[Nobody]:
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    folder = Path(tempfile.mkdtemp(prefix="weft-nobody-"))
    yield Nobody(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def guest() -> Iterator[Guest]:
    """Debian's stock kernel in QEMU. All tests share one boot, so each leaves it as it found it."""
    with tempfile.TemporaryDirectory(prefix="weft-guest-") as folder:
        booted = Guest(Path(folder).resolve())
        yield booted
        booted.shut_down()


@pytest.fixture(scope="module")
def browser() -> Iterator[object]:
    with start_browser() as started:
        yield started


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Marks the tests, and runs the guest's first, since they are the longest group."""
    for item in items:
        for fixture in {"guest", "browser"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(fixture)
        if item.path.stem.removeprefix("test_") in CORE:
            item.add_marker("core")
        # With several workers, a file stays with one, for the sake of its fixtures, and so does the guest.
        if item.config.pluginmanager.hasplugin("xdist"):
            item.add_marker(pytest.mark.xdist_group("guest" if item.get_closest_marker("guest") else item.path.stem))
    items.sort(key=lambda item: item.get_closest_marker("guest") is None)
