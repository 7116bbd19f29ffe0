"""Entry and return probes on every function of real programs, which must give their usual results."""

import re
from collections.abc import Sequence
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    Process,
    Trace,
    attach,
    changed_code,
    need,
    program,
    run,
    trace,
    trace_unharmed,
    wait_until,
)

PYTHON = "/usr/bin/python3.11"
LONG_TIMEOUT = 3600

FEW_PYTHON_TESTS = "test_bisect test_exception_variations test_generator_stop".split()
MANY_PYTHON_TESTS = """test_array test_bytes test_class test_collections test_contextlib test_ctypes test_descr
    test_dict test_exceptions test_float test_fork1 test_gc test_generators test_itertools test_json test_list
    test_long test_math test_mmap test_pickle test_queue test_re test_select test_set test_sort test_struct
    test_thread test_threading_local test_time test_unicode test_weakref test_zlib""".split()


def everything_in(*modules: str) -> list[str]:
    return [f"{module}!*{suffix} {{ count }}" for module in modules for suffix in ("", ":return")]


def check_coverage(result: Trace, modules: Sequence[str], capsys: pytest.CaptureFixture[str]) -> None:
    """A function needs no trap if its entry and all its exits are probed without one."""
    everywhere, troubled = 0, 0
    for module in modules:
        entries, returns = result.probe(f"{module}!*"), result.probe(f"{module}!*:return")
        functions = {
            site["function"] for site in returns["sites"] + entries["sites"] if not site.get("inlined")
        }
        trapped = {
            site["function"] for site in entries["sites"] + returns["sites"] if site["method"] == "trap"
        }
        skipped = {site["function"] for site in entries["skipped"]}
        total, bad = len(functions | skipped), len((trapped & functions) | skipped)
        with capsys.disabled():
            print(f"\n{module}: {100 - 100 * bad / total:.2f} % of {total} functions need no trap", end=" ")
        assert total > 500
        assert result.count(f"{module}!*") > 0 and result.count(f"{module}!*:return") > 0
        assert entries["lost"] == returns["lost"] == 0
        everywhere, troubled = everywhere + total, troubled + bad
    assert troubled <= 0.005 * everywhere


def test_libc_and_libstdcxx(capsys: pytest.CaptureFixture[str]) -> None:
    modules = ["libc", "libstdc++"]
    probes = [*everything_in(*modules), "__cxa_throw { count }"]
    result = trace_unharmed(probes, [program("real_workload.cpp")])
    assert result.count("__cxa_throw") == 30 + 20 + 1
    check_coverage(result, modules, capsys)


def test_sqlite(capsys: pytest.CaptureFixture[str]) -> None:
    command = [need("sqlite3"), "-bail", ":memory:", f".read '{PROGRAMS / 'real_workload.sql'}'"]
    result = trace_unharmed(everything_in("libsqlite3", "libc"), command)
    assert result.stdout.endswith("ok\n")
    check_coverage(result, ["libsqlite3", "libc"], capsys)


def outcomes(output: str) -> list[str]:
    return re.findall(r"^Ran \d+ tests?|^OK.*|^FAILED.*|^(?:FAIL|ERROR): .*", output, re.M)


@pytest.mark.parametrize(
    "tests", [FEW_PYTHON_TESTS, pytest.param(MANY_PYTHON_TESTS, marks=pytest.mark.long)], ids=["few", "many"]
)
def test_cpython(tests: list[str], tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    if not Path(f"/usr/lib/python3.11/test/{tests[0]}.py").exists():
        pytest.skip("libpython3.11-testsuite is not installed")
    command = [PYTHON, "-B", "-m", "unittest", *(f"test.{name}" for name in tests)]
    untraced = run(command, timeout=LONG_TIMEOUT, cwd=tmp_path)
    assert untraced.status == 0, untraced.stderr
    result = trace(everything_in("python3.11", "libc"), command, timeout=LONG_TIMEOUT, cwd=tmp_path)
    assert (result.status, outcomes(result.stderr)) == (0, outcomes(untraced.stderr)), result.stderr[-4000:]
    check_coverage(result, ["python3.11", "libc"], capsys)


def start_redis(socket: Path) -> Process:
    options = ["--port", "0", "--unixsocket", socket.name, "--save", "", "--appendonly", "no"]
    server = Process([need("redis-server"), *options, "--enable-debug-command", "local"], cwd=socket.parent)
    wait_until(socket.exists, "redis listens")
    return server


def redis_workload(socket: Path, requests: int) -> list[str]:
    """Gives the server's answers, the last of which is a digest of all its data."""
    tests = "set,get,incr,lpush,rpop,sadd,hset,zadd,lrange_100,mset"
    benchmark = [
        need("redis-benchmark"),
        "-s",
        socket.name,
        "-q",
        "-c",
        "8",
        "-n",
        str(requests),
        "-t",
        tests,
    ]
    assert run(benchmark, timeout=LONG_TIMEOUT, cwd=socket.parent).status == 0
    questions = [
        "get counter:__rand_int__",
        "eval \"return select(2, pcall(error, 'caught'))\" 0",
        "dbsize",
        "debug digest",
    ]
    answers = run([need("redis-cli"), "-s", socket.name], stdin="\n".join(questions), cwd=socket.parent)
    return answers.stdout.splitlines()


@pytest.mark.parametrize("requests", [400, pytest.param(100_000, marks=pytest.mark.long)])
def test_redis(requests: int, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    start_redis(tmp_path / "untraced")
    untraced = redis_workload(tmp_path / "untraced", requests)
    assert untraced[0] == str(requests) and re.fullmatch("[0-9a-f]{40}", untraced[-1])
    server = start_redis(tmp_path / "traced")
    # Debian's redis-server is a link to a file with another name.
    executable = str(Path(f"/proc/{server.pid}/exe").resolve())
    recording = attach([*everything_in(executable, "libc"), "incrCommand { count }"], server)
    assert redis_workload(tmp_path / "traced", requests) == untraced
    result = recording.detach()
    assert result.count("incrCommand") == requests
    assert changed_code(server.pid) == []
    assert run([need("redis-cli"), "-s", "traced", "ping"], cwd=tmp_path).stdout == "PONG\n"
    check_coverage(result, [executable, "libc"], capsys)
