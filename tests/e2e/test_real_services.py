"""nginx and PostgreSQL serve a load through many attaches and detaches, and notice nothing."""

import contextlib
import http.client
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from harness import Nobody, Process, Recording, need, run, wait_until

ROUNDS = [8, pytest.param(100, marks=pytest.mark.long)]
PAGE = b"0123456789abcdef" * 40_000
NGINX_SETTINGS = """
daemon off; worker_processes 4; pid nginx.pid; error_log error.log notice;
events {{}}
http {{
  access_log off; keepalive_requests 20;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen unix:{folder}/nginx.socket; root {folder}; }}
}}
"""


@contextlib.contextmanager
def under_load(request: Callable[[], None], clients: int) -> Iterator[None]:
    """Repeats the request meanwhile, and fails if any has."""
    failures: list[BaseException] = []
    done = threading.Event()

    def repeat() -> None:
        try:
            request()
            while not done.wait(0.002):
                request()
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures


def children_of(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def hits_in_one_attach(pid: int, probes: list[str], options: list[str], request: Callable[[], None]) -> int:
    recording = Recording(probes, ["-p", pid], options).wait_until_tracing()
    request()
    return recording.detach().count()


@pytest.mark.parametrize("rounds", ROUNDS)
def test_nginx(rounds: int, nobody: Nobody) -> None:
    folder = nobody.folder
    (folder / "page").write_bytes(PAGE)
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(folder=folder))
    master = Process([need("/usr/sbin/nginx"), "-p", folder, "-e", "error.log", "-c", "nginx.conf"], **nobody.options)

    def fetch() -> None:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(folder / "nginx.socket"))
            for _ in range(3):
                connection.request("GET", "/page")
                assert connection.getresponse().read() == PAGE

    def log() -> str:
        return (folder / "error.log").read_text()

    wait_until(lambda: (folder / "nginx.pid").exists() and log().count("start worker process ") == 4, "nginx runs")
    log_before, workers = log(), children_of(master.pid)
    probes = ["ngx_http_process_request { count }", "ngx_http_output_filter:return { hist $duration by $stack }"]
    with under_load(fetch, 3):
        hits = sum(hits_in_one_attach([*workers, master.pid][turn % 5], probes, [], fetch) for turn in range(rounds))
    assert hits > 0
    assert (log(), children_of(master.pid)) == (log_before, workers)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_postgresql(rounds: int, nobody: Nobody) -> None:
    folder = nobody.folder
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or pytest.skip("PostgreSQL is not installed")

    def client(tool: str, *arguments: str) -> str:
        ended = run([tools / tool, "-h", folder, *arguments, "postgres"], **nobody.options)
        assert ended.status == 0, ended.stderr
        return ended.stdout

    def transact() -> None:
        assert "processed: 20/20" in client("pgbench", "-n", "-C", "-c", "2", "-t", "10")

    assert run([tools / "initdb", "--no-sync", "--locale=C", "data"], **nobody.options).status == 0
    settings = ["listen_addresses=", "fsync=off", "log_checkpoints=off", "autovacuum=off"]
    flags = [word for setting in settings for word in ("-c", setting)]
    server = Process([tools / "postgres", "-D", "data", "-k", folder, *flags], **nobody.options)
    wait_until(lambda: "ready to accept" in server.stderr.so_far(), "PostgreSQL runs")
    background = children_of(server.pid)
    client("pgbench", "-i", "-q")
    log_before = server.stderr.so_far()
    probes = ["PortalRun { count by $stack }", "standard_ExecutorRun:return { hist $duration }"]
    with under_load(transact, 1):
        for turn in range(rounds):
            if turn % 2 == 0:
                # Each of the 20 transactions has 7 statements.
                assert hits_in_one_attach(server.pid, probes, ["--follow"], transact) >= 20 * 7
            else:
                hits_in_one_attach(background[turn // 2 % len(background)], probes, [], transact)
    sums = "select (select sum(abalance) from pgbench_accounts) = (select sum(delta) from pgbench_history)"
    assert client("psql", "-Atc", sums) == "t\n"
    assert server.stderr.so_far() == log_before
    server.signal(signal.SIGINT)
    assert server.finish().status == 0
