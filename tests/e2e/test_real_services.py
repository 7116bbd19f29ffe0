"""nginx and PostgreSQL: they notice nothing of many attaches, and one command covers all their processes."""

import contextlib
import http.client
import json
import os
import re
import secrets
import signal
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from harness import ROOT, WEFT, Command, Nobody, Process, Recording, need, run, wait_until
from harness.error_library import output_of
from harness.services import children_of, renamed

ROUNDS = [8, pytest.param(100, marks=pytest.mark.long)]
PAGE = b"0123456789abcdef" * 40_000
NGINX_SETTINGS = """
daemon off; worker_processes 4; pid nginx.pid; error_log error.log notice;
events {{}}
http {{
  log_format times '$uri $request_time'; access_log access.log times; keepalive_requests 20;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen unix:{folder}/nginx.socket; root {folder}; location /slow {{ alias {folder}/page; limit_rate 400k; sendfile_max_chunk 64k; }} }}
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


def hits_in_one_attach(pid: int, probes: list[str], options: list[str], request: Callable[[], None]) -> int:
    recording = Recording(probes, ["-p", pid], options).wait_until_tracing()
    request()
    return recording.detach().count()


class Nginx:
    """Debian's own, under a name that nothing else has."""

    def __init__(self, nobody: Nobody, prefix: Command = ()) -> None:
        self.folder = nobody.folder
        self.program = renamed(need("/usr/sbin/nginx"), self.folder)
        (self.folder / "page").write_bytes(PAGE)
        (self.folder / "nginx.conf").write_text(NGINX_SETTINGS.format(folder=self.folder))
        self.master = Process([*prefix, self.program, "-p", self.folder, "-e", "error.log", "-c", "nginx.conf"], **nobody.options)
        wait_until(lambda: (self.folder / "nginx.pid").exists() and self.log().count("start worker process ") == 4, "nginx runs")

    def log(self) -> str:
        return (self.folder / "error.log").read_text()

    def get(self, path: str = "/page", times: int = 3) -> None:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.folder / "nginx.socket"))
            for _ in range(times):
                connection.request("GET", path)
                assert (connection.getresponse().read() == PAGE) == (path in ("/page", "/slow"))

    def quit(self) -> list[list[str]]:
        """Gives the URL and the seconds of each request that it has logged."""
        os.kill(int((self.folder / "nginx.pid").read_text()), signal.SIGQUIT)
        self.ended = self.master.finish()
        return [line.split() for line in (self.folder / "access.log").read_text().splitlines()]


def test_all_requests_of_nginx_across_a_reload(nobody: Nobody) -> None:
    nginx = Nginx(nobody)
    recording = Recording("ngx_http_process_request { count by $pid }", ["--name", nginx.program.name], user=nobody).wait_until_tracing()
    first_workers = children_of(nginx.master.pid)
    for turn in range(300):
        nginx.get(times=1)
        if turn == 100:
            nginx.master.signal(signal.SIGHUP)
            wait_until(lambda: nginx.log().count("exited with code 0") == 4, "the old workers have gone")
    logged = nginx.quit()
    result = recording.finish()
    assert (result.count(), len(logged), result.probe()["exact"]) == (300, 300, True)
    assert sum(count for pid, count in result.rows().items() if pid in first_workers) == 101


def test_latency_by_url_in_stripped_nginx(nobody: Nobody, tmp_path: Path) -> None:
    """With the commands of docs/services.md."""
    page = (ROOT / "docs/services.md").read_text()
    recipe, command = (re.search(rf"^    {start}.*?(\n\n|\Z)", page, re.MULTILINE | re.DOTALL)[0] for start in ("cp -r", "r="))
    output_of("bash", "-ec", f"cd {tmp_path}\n{recipe}")
    nginx = Nginx(nobody)
    command = command.replace("weft trace --name nginx", f"{WEFT} trace --json --name {nginx.program.name}")
    recording = Process(["bash", "-c", command.replace("{ hist", "{ sum")], cwd=tmp_path)
    recording.stderr.skip_to("weft: tracing")
    nginx.get("/page", 5), nginx.get("/gone", 7), nginx.get("/slow", 2)
    logged = Counter()
    for url, seconds in nginx.quit():
        logged[url] += round(float(seconds) * 1000)
    [table] = [line for line in map(json.loads, recording.finish().stdout.splitlines()) if line["type"] == "aggregate"]
    assert {row["key"][0]: row["value"] for row in table["rows"]} == dict(logged) and logged["/slow"] > 100


def test_why_fits_a_screen_on_a_busy_nginx(nobody: Nobody) -> None:
    nginx = Nginx(nobody, [nobody.copy(WEFT), "why", "--follow", "--"])
    for number in range(100):
        nginx.get(f"/gone{number}", 10)
    nginx.quit()
    assert len((nginx.ended.stdout + nginx.ended.stderr).splitlines()) <= 24
    [more] = re.findall(r"^ *(\d+) +openat +ENOENT", nginx.ended.stdout, re.MULTILINE)
    assert int(more) + nginx.ended.stdout.count("[why.missing]") == 1000


@pytest.mark.parametrize("rounds", ROUNDS)
def test_nginx(rounds: int, nobody: Nobody) -> None:
    nginx = Nginx(nobody)
    master, log, fetch = nginx.master, nginx.log, nginx.get
    log_before, workers = log(), children_of(master.pid)
    probes = ["ngx_http_process_request { count }", "ngx_http_output_filter:return { hist $duration by $stack }"]
    with under_load(fetch, 3):
        hits = sum(hits_in_one_attach([*workers, master.pid][turn % 5], probes, [], fetch) for turn in range(rounds))
    assert hits > 0
    assert (log(), children_of(master.pid)) == (log_before, workers)


class Postgres:
    def __init__(self, nobody: Nobody, settings: tuple[str, ...] = ()) -> None:
        self.nobody = nobody
        self.tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or pytest.skip("PostgreSQL is not installed")
        assert run([self.tools / "initdb", "--no-sync", "--locale=C", "data"], **nobody.options).status == 0
        # A process is named after the link, and the server still finds its own files.
        self.program = nobody.folder / f"w{secrets.token_hex(6)}"
        self.program.symlink_to(self.tools / "postgres")
        settings += ("listen_addresses=", "fsync=off", "log_checkpoints=off", "autovacuum=off")
        flags = [word for setting in settings for word in ("-c", setting)]
        self.server = Process([self.program, "-D", "data", "-k", nobody.folder, *flags], **nobody.options)
        wait_until(lambda: "ready to accept" in self.server.stderr.so_far(), "PostgreSQL runs")
        self.background = children_of(self.server.pid)
        self.client("pgbench", "-i", "-q")

    def client(self, tool: str, *arguments: str) -> str:
        ended = run([self.tools / tool, "-h", self.nobody.folder, *arguments, "postgres"], **self.nobody.options)
        assert ended.status == 0, ended.stderr
        return ended.stdout


def test_all_statements_of_postgresql(nobody: Nobody) -> None:
    postgres = Postgres(nobody, ("log_statement=all",))
    staying = Process([postgres.tools / "psql", "-h", nobody.folder, "-At", "postgres"], **nobody.options)
    assert staying.ask("select 4711;") == "4711"
    wait_until(lambda: "select 4711" in postgres.server.stderr.so_far(), "it is in the log")
    logged_before = postgres.server.stderr.so_far().count("LOG:  statement:")
    recording = Recording("PortalRun { count }", ["--name", postgres.program.name], user=nobody).wait_until_tracing()
    assert "processed: 200/200" in postgres.client("pgbench", "-n", "-C", "-c", "4", "-t", "50")
    assert staying.ask("select 2;") == "2"
    staying.finish()
    postgres.server.signal(signal.SIGINT)
    logged = postgres.server.finish().stderr.count("LOG:  statement:") - logged_before
    result = recording.finish()
    assert result.count() == logged > 200 * 7 and result.probe()["exact"]


@pytest.mark.parametrize("protocol", ["simple", "prepared"])
def test_quantiles_by_query_in_postgresql(protocol: str, nobody: Nobody) -> None:
    postgres = Postgres(nobody, ("shared_preload_libraries=pg_stat_statements",))
    postgres.client("psql", "-c", "create extension pg_stat_statements", "-c", "select pg_stat_statements_reset()")
    probes = nobody.copy(ROOT / "examples/probes/postgres-queries.probes")
    recording = Recording([], ["--name", postgres.program.name], ["-f", probes], user=nobody).wait_until_tracing()
    assert "processed: 400/400" in postgres.client("pgbench", "-n", "-M", protocol, "-c", "4", "-t", "100")
    postgres.client("psql", "-c", "set statement_timeout = 50", "-c", "select pg_sleep(9)", "-c", "select 1")
    result = recording.detach()

    def shape(query: str) -> str:
        return re.sub(r"\$\d+", "?", query).rstrip(";")

    listed = postgres.client("psql", "-Atc", "select calls, query from pg_stat_statements where query not like '%reset%'")
    expected = {shape(line.partition("|")[2]): int(line.partition("|")[0]) for line in listed.splitlines() if "pgbench_" in line or line[-3:] in ("GIN", "END")}
    rows = {shape(query): row for query, row in result.rows(action="quantiles").items()}
    assert len(expected) >= 7 and all(rows[query]["count"] == calls for query, calls in expected.items() if calls >= 400)
    # PostgreSQL itself counts a prepared BEGIN or END only once for each connection.
    assert sum(calls == 400 for calls in expected.values()) == (7 if protocol == "simple" else 5)
    assert rows["BEGIN"]["count"] == rows["END"]["count"] == 400
    assert all(0 < row["min"] <= row["p50"] <= row["p99"] <= row["max"] for row in rows.values())
    assert (result.of_type("span")[0]["abandoned"], result.rows("PortalRun:unwind")) == (1, {"select pg_sleep(?)": 1})


@pytest.mark.parametrize("rounds", ROUNDS)
def test_postgresql(rounds: int, nobody: Nobody) -> None:
    postgres = Postgres(nobody)
    server, background, client = postgres.server, postgres.background, postgres.client

    def transact() -> None:
        assert "processed: 20/20" in client("pgbench", "-n", "-C", "-c", "2", "-t", "10")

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
