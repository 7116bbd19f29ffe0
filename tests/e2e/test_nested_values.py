"""Generated values of the C++ and Rust libraries, against what their programs print."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import need, run, trace
from harness.nested_values import Cpp, Rust

COMPILE_TIMEOUT = 600
LIBCXX = "-stdlib=libc++"
CPP_BUILDS = [("g++", ""), ("clang++", "-stdlib=libstdc++"), ("clang++", LIBCXX)]
# Debian's, and a newer one if that comes first in PATH.
RUST_COMPILERS = ["/usr/bin/rustc", "rustc"]


def is_start_of(seen: Any, whole: Any) -> bool:
    if isinstance(seen, list):
        return isinstance(whole, list) and len(seen) <= len(whole) and all(map(is_start_of, seen, whole))
    if isinstance(seen, dict):
        return isinstance(whole, dict) and all(is_start_of(part, whole[name]) for name, part in seen.items())
    return whole.startswith(seen) if isinstance(seen, str) and isinstance(whole, str) else seen == whole


def questions(kind: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Expressions on the value, with their answers."""
    name = re.match(r"(?:std::)?(&'static \[|Box<\[|\w*)", kind)[1].lower()
    if name.endswith(("map", "set")):
        entries = value if name.endswith("map") else [[key, key] for key in value]
        for key, _ in entries[:: max(len(entries) // 4, 1)]:
            yield f"it[{json.dumps(key)}]", next(found for other, found in entries if other == key)
        absent = "d" if re.search(r"^[\w:]+<(std::string|String|&'static str)[,>]", kind) else 77
        yield f"it.contains({json.dumps(absent)})", any(key == absent for key, _ in entries)
    elif name in ("vector", "list", "deque", "array", "span", "vec", "vecdeque", "&'static [", "box<["):
        if value:
            yield from [(f"it[{len(value) // 2}]", value[len(value) // 2]), ("it.back()", value[-1])]
        yield f"it[{len(value)}]", None
    else:
        return
    yield "it.size()", len(value)


def compare(binary: Path, source: str, whole: str) -> None:
    kinds = dict(re.findall(r"take(\d+)\((?:const |it: &)(.*?)(?:& it)?\) \{", source))

    def printed(output: str) -> dict[str, Any]:
        return {number: json.loads(text) for number, _, text in (line.partition(" ") for line in output.splitlines())}

    asked = {number: dict(questions(kinds[number], value)) for number, value in printed(run([binary]).stdout).items()}
    probes = [f"take{number} {{ collect {whole} }}" for number in kinds]
    probes += [f"take{number}+0 {{ collect {question} }}" for number in kinds for question in asked[number]]
    result = trace(probes, [binary])
    assert result.status == 0, result.stderr
    values, cut, wrong = printed(result.stdout), 0, []
    for event in result.events():
        number = re.search(r"\d+", event["probe"])[0]
        [(question, seen)] = event["values"].items()
        answers = {whole: values[number], **dict(questions(kinds[number], values[number]))}
        # The order of a Rust table, and so the keys that are asked for, differ between runs.
        if question not in answers:
            key = json.loads(question[3:-1])
            answers[question] = dict(values[number])[key] if "Map" in kinds[number].partition("<")[0] else key
        is_cut = "truncated" in event
        cut += is_cut
        if not (is_start_of(seen, answers[question]) if is_cut else seen == answers[question]):
            wrong.append(f"{question} of {kinds[number]}\n  is {seen} {event.get('missing', '')}\n not {answers[question]}")
    assert not wrong, "\n".join(wrong)
    assert len(result.events()) == len(probes) and cut <= len(probes) // 20


def check_cpp(compiler: str, flags: str, seed: int, count: int, folder: Path) -> None:
    source = Cpp(seed).source(count)
    (folder / "values.cpp").write_text(source)
    built = run([need(compiler), "-std=c++20", "-g", "-w", *flags.split(), "values.cpp", "-o", "values"], cwd=folder, timeout=COMPILE_TIMEOUT)
    assert built.status == 0, built.stderr[:3000]
    compare(folder / "values", source, "it")


def check_rust(compiler: str, level: int, seed: int, count: int, folder: Path) -> None:
    source = Rust(seed).source(count)
    (folder / "values.rs").write_text(source)
    flags = ["-g", "--edition=2021", "-Awarnings", f"-Copt-level={level}", "-Zmerge-functions=disabled"]
    built = run([need(compiler), *flags, "values.rs"], cwd=folder, timeout=COMPILE_TIMEOUT, env={"RUSTC_BOOTSTRAP": "1"})
    assert built.status == 0, built.stderr[:3000]
    compare(folder / "values", source, "*it")


@pytest.mark.parametrize("compiler, flags", CPP_BUILDS)
def test_cpp(compiler: str, flags: str, tmp_path: Path) -> None:
    check_cpp(compiler, flags, len(flags), 42, tmp_path)


@pytest.mark.parametrize("compiler", RUST_COMPILERS)
def test_rust(compiler: str, tmp_path: Path) -> None:
    check_rust(compiler, 0, len(compiler), 45, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("compiler, flags", CPP_BUILDS)
def test_more_cpp(compiler: str, flags: str, level: int, tmp_path: Path) -> None:
    check_cpp(compiler, f"{flags} -O{level}", 100 + len(flags) + level, 62, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("compiler", RUST_COMPILERS)
def test_more_rust(compiler: str, level: int, tmp_path: Path) -> None:
    check_rust(compiler, level, 100 + len(compiler) + level, 90, tmp_path)
