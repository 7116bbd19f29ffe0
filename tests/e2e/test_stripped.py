"""Programs as distributions ship them: their debug information is elsewhere, or nowhere."""

import contextlib
import ctypes
import http.client
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import PROGRAMS, Process, Recording, attach, need, program, start_target, trace, wait_until
from harness.error_library import output_of

WHOLE = program("stripped.c")
OTHER_BUILD = WHOLE.built_with("-O1")
LIBC = ctypes.CDLL(None)
CLONE_NEWNET = 0x40000000
KILOS = list(range(1, 11))


def at_line() -> str:
    return f"{WHOLE.line('weighs')} {{ collect parcel->kilos }}"


def unnamed() -> str:
    return f"bare+{WHOLE.address('weigh'):#x}"


@pytest.fixture
def bare(tmp_path: Path) -> Path:
    output_of("objcopy", "--strip-all", WHOLE, tmp_path / "bare")
    return tmp_path / "bare"


def with_server(port: int, folder: Path) -> dict:
    return {"env": {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": str(folder / "cache")}}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def own_network() -> Iterator[None]:
    """Debian 12's debuginfod listens on every address, so it gets a network that has only loopback."""
    if os.geteuid() != 0:
        pytest.skip("only root can make a network namespace")
    with open("/proc/thread-self/ns/net") as first:
        assert LIBC.unshare(CLONE_NEWNET) == 0
        try:
            output_of(need("busybox"), "ip", "link", "set", "lo", "up")
            yield
        finally:
            assert LIBC.setns(first.fileno(), CLONE_NEWNET) == 0


def start_server(folder: Path, served: os.PathLike[str]) -> int:
    (folder / "served").mkdir()
    shutil.copy(served, folder / "served")
    port = free_port()
    Process([need("debuginfod"), "-F", "-d", ":memory:", "-p", port, folder / "served"], env={"HOME": str(folder)})
    build_id = output_of("readelf", "-n", served).partition("Build ID: ")[2].split()[0]

    def serves() -> bool:
        with contextlib.suppress(ConnectionError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
            link.request("GET", f"/buildid/{build_id}/debuginfo")
            return link.getresponse().status == 200
        return False

    wait_until(serves, "debuginfod serves the file")
    return port


@pytest.mark.usefixtures("own_network")
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_a_symbol_server_gives_lines_and_variables(way: str, bare: Path, tmp_path: Path) -> None:
    server = with_server(start_server(tmp_path, WHOLE), tmp_path)
    if way == "launched":
        result = trace(at_line(), [bare], **server)
    else:
        target = start_target([bare, "moved"])
        recording = attach(at_line(), target, **server)
        target.ask()
        result = recording.detach()
    assert result.column("parcel->kilos") == KILOS, result.stderr


@pytest.mark.usefixtures("own_network")
def test_a_server_without_the_file(bare: Path, tmp_path: Path) -> None:
    result = trace(at_line(), [bare], **with_server(start_server(tmp_path, OTHER_BUILD), tmp_path))
    assert result.status == 125 and {"module": str(bare)} in result.notice_fields("symbols.not_on_server"), result.stderr


@pytest.mark.parametrize("kind", ["absent", "silent"])
def test_a_server_that_does_not_answer_is_asked_once(kind: str, bare: Path, tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if kind == "silent" else free_port()
        result = trace(["libc!printf { count by $stack }"], [bare], **with_server(port, tmp_path))
    assert result.count() == 1 and len(result.notice_fields("symbols.server_failed")) == 1, result.stderr


def test_a_debug_file_of_another_build_is_not_used(bare: Path, tmp_path: Path) -> None:
    output_of("objcopy", "--only-keep-debug", OTHER_BUILD, tmp_path / "bare.debug")
    output_of("objcopy", f"--add-gnu-debuglink={tmp_path}/bare.debug", bare)
    result = trace(at_line(), [bare])
    assert result.status == 125 and result.notice_fields("symbols.other_build"), result.stderr


def test_the_package_that_would_help_is_named() -> None:
    message = trace("copy.c:100", ["/bin/cp", "--version"]).refusal()["message"]
    assert "coreutils-dbgsym" in message and "DEBUGINFOD_URLS" in message


def test_mini_debug_info(bare: Path, tmp_path: Path) -> None:
    mini = tmp_path / "mini"
    output_of("objcopy", "--only-keep-debug", WHOLE, mini)
    output_of("objcopy", "--strip-all", "--keep-symbol=weigh", "--keep-symbol=main", mini)
    output_of(need("xz"), mini)
    output_of("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", bare)
    assert trace("weigh { count by $caller }", [bare]).rows() == {"main": 10}


def test_sections_compressed_with_zstd(tmp_path: Path) -> None:
    output_of("objcopy", "--compress-debug-sections=zstd", WHOLE, tmp_path / "small")
    assert "ZSTD" in output_of("readelf", "-t", tmp_path / "small")
    assert trace(at_line(), [tmp_path / "small"]).column("parcel->kilos") == KILOS


def test_code_that_was_moved_to_anonymous_memory() -> None:
    target = start_target([WHOLE, "moved"])
    recording = attach("weigh { count by $caller }", target)
    profile = Recording([], ["-p", target.pid], subcommand="profile").wait_until_tracing()
    assert target.ask() == "55000"
    assert recording.detach().rows() == {"main": 10}
    assert max(profile.detach().of_type("hotspot"), key=lambda line: line["self_weight"])["name"] == "weigh"


def test_an_unnamed_function_as_a_profile_prints_it(bare: Path) -> None:
    hotspots = Recording([], ["--", bare], subcommand="profile").finish().of_type("hotspot")
    name = max(hotspots, key=lambda line: line["self_weight"])["name"]
    assert name == unnamed()
    result = trace([f"{name} {{ count }}", f"{name}:return {{ sum $retval }}"], [bare])
    assert (result.count(name), result.rows(f"{name}:return")) == (10, {(): 55_000})


def test_an_address_inside_a_function_is_refused(bare: Path) -> None:
    refusal = trace(f"bare+{WHOLE.address('weigh') + 1:#x}", [bare]).refusal()
    assert (refusal["name"], refusal["fields"]["function"]) == ("probe.not_a_function_start", unnamed())


def test_calls_takes_unnamed_functions(bare: Path) -> None:
    functions = Recording([], ["--", bare], subcommand="calls").finish().of_type("function")
    calls = {line["name"]: line["calls"] for line in functions}
    assert (calls[unnamed()], calls[f"bare+{WHOLE.address('main'):#x}"]) == (10, 1)


def test_types_from_a_header(bare: Path, tmp_path: Path) -> None:
    types = tmp_path / "types.o"
    output_of("gcc", "-g", "-fno-eliminate-unused-debug-types", "-x", "c", "-c", "-w", PROGRAMS / "stripped.h", "-o", types)
    parcel = "((struct parcel *)$arg0)"
    probe = f"{unnamed()} {{ sum {parcel}->kilos by str({parcel}->town) }}"
    assert trace(probe, [bare], ["--types", types]).rows() == {"Oslo": 55}
    assert trace(probe, [bare], ["--types", bare]).refusal()["name"] == "symbols.no_types"


def test_one_version_of_a_symbol() -> None:
    """A program that is linked today gets the newer of the C library's two."""
    old, new = (f'libc!"realpath@GLIBC_{version}"' for version in ("2.2.5", "2.3"))
    caller = ["/usr/bin/python3", "-c", "import ctypes; ctypes.CDLL(None).realpath(b'/weft', None)"]
    result = trace([f'{it} if str($arg0) == "/weft" {{ count }}' for it in (old, new)], caller)
    assert (result.count(old), result.count(new)) == (0, 1), result.stderr
