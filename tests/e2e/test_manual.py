"""Runs the examples of README.md and docs/, in each page's order, and follows their links.

Process 4242 is a running examples/orders.c, and ./server is its binary. A page starts in an empty folder,
so it must record the files that it reads.
"""

import os
import re
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import ROOT, WEFT, Finished, Guest, Process, need, program, run, weft
from harness.manual import OTHER_COMMANDS, PAGES, RECORDING_COMMANDS, Example, anchors_of, examples_of, links_of

SERVER = program("../../examples/orders.c", flags=f"-I{ROOT / 'include'}", name="server")

NOT_RUN = {
    "a synopsis": r"^weft gdbserver ADDRESS ",
    "typed into GDB": r"^\(gdb\) ",
    "names processes that may be someone else's; test_real_services.py has them": r" --name ",
    "needs hardware counters": r" --event branch-misses ",
}
IN_GUEST = {"every process": r" -a( |$)", "the kernel's functions": r"'kernel:| --kernel( |$)"}

# The output that these show under a `$` prompt is compared with the real one.
SHOW_REAL_OUTPUT = [ROOT / "README.md", ROOT / "docs/tutorial.md"]

# On a loaded machine the rare requests may not come in time. The page is then run again, for longer.
DURATIONS = ["200ms", "1s", "5s"]

RESULTS = "results.txt"


class Unseen(AssertionError):
    """The command worked, but did not report what it should."""


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


def place_of(example: Example) -> str | None:
    if any(re.search(rule, example.command) for rule in NOT_RUN.values()):
        return "nowhere"
    program_name, command = example.words[:2]
    if program_name != "weft" or command not in RECORDING_COMMANDS + OTHER_COMMANDS:
        return None
    if any(re.search(rule, example.command) for rule in IN_GUEST.values()):
        return "guest"
    return "host" if example.option("-p") in (None, "4242") else None


def examples_for(place: str | None, page: Path) -> list[Example]:
    return [example for example in examples_of(page) if place_of(example) == place]


def pages_for(place: str) -> list[Path]:
    return [page for page in PAGES if examples_for(place, page)]


def furnish(folder: Path) -> str:
    """Gives the folder what the pages take for granted. Returns the start of a script that runs there."""
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/weft").symlink_to(WEFT)
    shutil.copy(SERVER, folder)
    need("make")
    need("sqlite3")
    (folder / "Makefile").write_text("all:\n\tsha256sum server && ./server 1000\n")
    return f'cd "{folder}"; PATH="$PWD/bin:$PATH"; set -o pipefail\n'


def as_run(example: Example, pid: str, duration: str) -> str:
    """The command for that process and that long, with its results apart from its target's output."""
    command = example.command.replace("4242", pid)
    command = re.sub(r"--metrics \S*/", "--metrics ", command)  # not into the machine's own folders
    if example.words[1] not in RECORDING_COMMANDS:
        return command
    if example.words[-1] == "&":
        return f"exec {command.removesuffix('&')}"
    options = "" if example.option("-o") else f" --print-to {RESULTS}"
    if "--" not in example.words:
        command = re.sub(r" --duration \S+", "", command)
        options += "" if example.option("--limit") else f" --duration {duration}"
    return re.sub(r"^weft \w+", lambda start: start[0] + options, command)


def shapes(lines: list[str]) -> list[str]:
    """The lines without what differs between runs: folders, the order of causes, bars, numbers and spacing."""
    varying = {r"/\S+/| \(\d+ times\)|^\s*cause |#+$": "", r"0x[0-9a-f]+|\d[\d.]*([num]?s\b)?": "N", r"\s+": " "}
    for pattern, plain in varying.items():
        lines = [re.sub(pattern, plain, line) for line in lines]
    return [line.strip() for line in lines]


def check(example: Example, ended: Finished, folder: Path, compare: bool = False) -> None:
    story = f"{example.command}\n{ended.stderr[-2000:]}"
    assert ended.status == 0, story
    command, file = example.words[1], example.option("-o")
    if command == "export":
        written = folder / str(file)
        assert any(part.stat().st_size for part in (written.iterdir() if written.is_dir() else [written])), story
        return
    results = ended.stdout
    if command in RECORDING_COMMANDS and example.words[-1] != "&":
        results = weft("report", folder / file).stdout if file else (folder / RESULTS).read_text()
    if command in RECORDING_COMMANDS:
        has_figures = re.search(r'^ *[\d.]*[1-9]|^\{"type":"event"', results, re.MULTILINE)
        only_prepare = len(re.findall(r"\{ (?:set|begin) [^;}]*\}", example.command))
        idle_probe = command == "trace" and len(re.findall(r": 0 events, (?:0 hits aggregated, )?0 lost, \d+ faults", ended.stderr)) > only_prepare
        if example.words[-1] != "&" and (idle_probe or not has_figures):
            raise Unseen(f"nothing was reported by {story}\n{results[-2000:]}")
    else:
        assert results.strip(), story
    seen = shapes(f"{results}\n{ended.stderr}".splitlines())
    if compare and (missing := [line for line in shapes(example.shown) if line not in seen]):
        raise Unseen(f"{missing} did not come from {story}\n{results[:4000]}")


def with_patience(attempt: Callable[[str], None], durations: list[str]) -> None:
    for duration in durations[:-1]:
        try:
            return attempt(duration)
        except Unseen:
            Process.end_all()
    attempt(durations[-1])


@pytest.mark.parametrize("page", pages_for("host"), ids=name_of)
def test_examples(page: Path, tmp_path: Path) -> None:
    examples = examples_for("host", page)
    if os.geteuid() != 0 and any(example.needs_root for example in examples):
        pytest.skip("some of its examples need root")

    def follow_page(duration: str) -> None:
        folder = tmp_path / duration
        start = furnish(folder)
        server = Process(["./server"], cwd=folder)
        server.stdout.skip_to("audit")
        in_background = []
        for example in examples:
            script = ["bash", "-c", start + as_run(example, str(server.pid), duration)]
            if example.words[-1] == "&":
                in_background.append((example, Process(script)))
                in_background[-1][1].stderr.skip_to("weft: tracing")
            else:
                check(example, run(script), folder, compare=page in SHOW_REAL_OUTPUT)
        for example, recording in in_background:
            recording.signal(signal.SIGINT)
            check(example, recording.finish(), folder)
        assert not server.has_ended()

    with_patience(follow_page, DURATIONS)


@pytest.mark.long
@pytest.mark.parametrize("page", pages_for("guest"), ids=name_of)
def test_examples_in_guest(page: Path, guest: Guest) -> None:
    # The loop is there for those that watch programs start, or read files.
    machine = """./server >/dev/null & server=$!
        while sleep 0.2; do sha256sum server; done >/dev/null &
        trap 'kill $(jobs -p)' EXIT
    """

    def follow_page(duration: str) -> None:
        folder = guest.folder / f"manual-{page.stem}-{duration}"
        start = furnish(folder)
        for example in examples_for("guest", page):
            others = machine if "-a" in example.words or example.option("-p") else ""
            check(example, guest.shell(start + others + as_run(example, "$server", duration), timeout=300), folder)

    with_patience(follow_page, ["3s", "15s"])


def test_every_example_is_run_or_has_a_reason() -> None:
    assert [(name_of(page), example.command) for page in PAGES for example in examples_for(None, page)] == []
    assert sum(len(examples_for("nowhere", page)) for page in PAGES) <= 10
    for page in SHOW_REAL_OUTPUT:
        assert any(example.shown for example in examples_for("host", page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page: Path) -> None:
    def resolves(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not resolves(link)] == []


def test_index_has_every_page() -> None:
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {index.parent / link for link in links_of(index)} == {ROOT / "README.md", index}


def test_commands_page_has_every_command_and_shared_option() -> None:
    text = (ROOT / "docs/commands.md").read_text()
    commands = re.findall(r"^  (\w+)  ", weft("--help").stdout.partition("Subcommands:")[2], re.MULTILINE)
    assert set(re.findall(r"^\| `weft (\w+)", text, re.MULTILINE)) == set(commands)

    flags = [set(re.findall(r"^  (--?[\w-]+) ", weft(name, "--help").stdout, re.MULTILINE)) for name in RECORDING_COMMANDS]
    section = text.partition("\n## Recording options")[2].partition("\n#")[0]
    assert set(re.findall(r"^\| `(--?\w[\w-]*)", section, re.MULTILINE)) == set.intersection(*flags)
