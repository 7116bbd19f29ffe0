"""The C library as another project uses it, and `weft explain`."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, need, run, weft
from harness.error_library import PREFIX, build_against_library, explained, installed_flags, output_of

EXAMPLE = ROOT / "examples/errors"
CATALOGUE = EXAMPLE / "bakery.json"
NAMES = ["oven.too_hot", "oven.thermostat_stuck"]
ENGLISH = """oven.too_hot: the oven is at 260 degrees, and rye takes at most 220. Let it cool.
oven.thermostat_stuck: the thermostat has not moved for 90 s. Replace it.
"""
GERMAN = """oven.too_hot: der Ofen hat 260 Grad, und rye verträgt höchstens 220. Lassen Sie ihn abkühlen.
oven.thermostat_stuck: der Thermostat hat sich seit 90 s nicht bewegt. Tauschen Sie ihn aus.
"""


@pytest.fixture(scope="module")
def bakery(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("bakery")
    return build_against_library(Path(shutil.copy(EXAMPLE / "bakery.c", folder)), folder / "bakery")


def bake(bakery: Path, recipe: str = "rye", *log: Path, language: str = "en", catalogue: Path = CATALOGUE):
    return run([bakery, catalogue, recipe, *log], env={"LANGUAGE": language})


@pytest.mark.parametrize("language, words", [("en", ENGLISH), ("de_AT.UTF-8", GERMAN), ("fi", ENGLISH)])
def test_own_catalogue_in_two_languages(bakery: Path, language: str, words: str) -> None:
    assert bake(bakery, language=language).stdout == words


def test_cmake_package(tmp_path: Path) -> None:
    installed_flags()
    source = shutil.copytree(EXAMPLE, tmp_path / "a project")
    output_of("cmake", "-S", source, "-B", tmp_path / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    output_of("cmake", "--build", tmp_path / "build")
    assert bake(tmp_path / "build/bakery").stdout == ENGLISH


@pytest.mark.parametrize("compiler, level", [("gcc", "-O2"), ("gcc", "-O0"), ("clang", "-O2")])
def test_producer_is_freestanding_and_has_no_state(tmp_path: Path, compiler: str, level: str) -> None:
    own_headers = output_of(need(compiler), "-print-file-name=include").strip()
    flags = ["-std=c99", "-ffreestanding", "-nostdinc", "-isystem", own_headers, "-fno-stack-protector", level]
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", f"-I{ROOT}/include"]
    output_of(need(compiler), *flags, *strict, "-c", PROGRAMS / "errors/freestanding.c", "-o", tmp_path / "a.o")
    symbols = [line.split()[-2:] for line in output_of("nm", tmp_path / "a.o").splitlines()]
    assert [name for kind, name in symbols if kind == "U"] == ["copy_to_user"]
    assert not [name for kind, name in symbols if kind in "bBdDC"]


def test_field_is_neither_a_format_nor_a_control(bakery: Path) -> None:
    assert "and %n%s{limit}\\x1b[2J takes" in bake(bakery, "%n%s{limit}\x1b[2J").stdout


def test_catalogue_as_an_editor_saves_it(bakery: Path, tmp_path: Path) -> None:
    saved = tmp_path / "my errors.json"
    saved.write_bytes(b"\xef\xbb\xbf" + CATALOGUE.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert bake(bakery, catalogue=saved).stdout == ENGLISH


@pytest.mark.parametrize(
    "content, problem",
    [
        (CATALOGUE.read_bytes()[:300], "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b" " * (9 << 20), "8 MiB"),
        (b'{"source": 5}', "UUID"),
        (CATALOGUE.read_bytes().replace(b"0b7e2c1a", b"x"), "error 1 lacks"),
    ],
    ids=["cut", "nested", "large", "shape", "entry"],
)
def test_bad_catalogue_leaves_the_others(tmp_path: Path, content: bytes, problem: str) -> None:
    (tmp_path / "a.json").write_bytes(content)
    shutil.copy(CATALOGUE, tmp_path / "b.json")
    result = weft("explain", "--language", "de", "oven.too_hot", env={"WEFT_CATALOGUE_PATH": str(tmp_path)})
    assert result.status == 0 and "der Ofen hat <value> Grad" in result.stdout
    assert "a.json" in result.stderr and problem in result.stderr


def test_log_is_private_bounded_and_keeps_the_newest(bakery: Path, tmp_path: Path) -> None:
    log = tmp_path / "log"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: subprocess.run([bakery, CATALOGUE, "early", log], capture_output=True, check=True), range(60)))
    for number in range(30):
        assert bake(bakery, str(number), log).status == 0
        assert log.stat().st_size <= 4096
    assert (log.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [log])
    lines = explained("--catalogue", CATALOGUE, log)
    assert [line["name"] for line in lines] == NAMES * lines[-1]["failure"]
    assert [line["fields"]["recipe"] for line in lines[::2]][-10:] == [str(number) for number in range(20, 30)]


@pytest.mark.parametrize("kind", ["readable", "symlink", "other content"])
def test_unfit_file_is_no_log(bakery: Path, tmp_path: Path, kind: str) -> None:
    file = tmp_path / "file"
    file.write_text("precious" if kind == "other content" else "")
    file.chmod(0o644 if kind == "readable" else 0o600)
    before = file.read_text()
    (tmp_path / "link").symlink_to(file)
    assert bake(bakery, "rye", tmp_path / "link" if kind == "symlink" else file).status == 1
    assert file.read_text() == before


def test_cut_log_shows_what_came_before_and_after(bakery: Path, tmp_path: Path) -> None:
    log = tmp_path / "log"
    bake(bakery, "first", log)
    log.write_bytes(log.read_bytes()[:-30])
    bake(bakery, "second", log)
    result = weft("explain", "--catalogue", CATALOGUE, log)
    assert result.status == 125 and "damaged" in result.stderr
    assert "first takes" in result.stdout and "second takes" in result.stdout


def test_unknown_records_are_skipped_and_counted(bakery: Path, tmp_path: Path) -> None:
    bake(bakery, "rye", tmp_path / "log")
    result = weft("explain", tmp_path / "log")
    assert (result.status, result.stdout) == (0, "")
    assert "skipped: 2" in result.stderr and "6f1d1c52-8a3e" in result.stderr


def test_log_of_format_version_1() -> None:
    lines = explained("--catalogue", CATALOGUE, ROOT / "tests/unit/error/version-1.log")
    assert [line["fields"] for line in lines] == [dict(value=260, limit=220, recipe="rye"), dict(seconds=90)]


def test_explain_by_the_id_or_name_of_a_real_error() -> None:
    failure = json.loads(weft("trace", "--json", "-e", "nowhere", "--", "true").stderr)
    [by_id], [by_name] = explained(failure["id"].upper()), explained(failure["name"])
    assert by_id == by_name and by_id["id"] == failure["id"]
    text = weft("explain", failure["name"]).stdout
    assert all(by_id[part] in text for part in ("name", "id", "meaning", "remedy"))


def test_misspelt_name() -> None:
    result = weft("explain", "probe.no_such_funktion")
    assert result.status == 125 and "probe.no_such_function" in result.stderr


def test_every_error_has_a_meaning_and_a_remedy() -> None:
    entries = explained()
    assert len({entry["id"] for entry in entries}) == len({entry["name"] for entry in entries}) == len(entries)
    assert [entry["name"] for entry in entries if not entry["meaning"] or not entry["remedy"]] == []
