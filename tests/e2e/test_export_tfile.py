"""`weft export --format tfile`, read by stock GDB."""

import re
from pathlib import Path

import pytest
from harness import Finished, Program, library, need, program, run, weft
from harness.remote import GDB

TARIFFS = library("tfile/tariffs.c")
SHIPMENTS = program("tfile/shipments.c", flags="-fPIE -pie", links=(TARIFFS,))
PARCELS = range(5)


def export(folder: Path, target: Program, *probes: str) -> Finished:
    flags = [word for probe in probes for word in ("-e", probe)]
    recorded = weft("trace", "-o", folder / "run.weft", *flags, "--", target)
    assert recorded.status == 0, recorded.stderr
    return weft("export", folder / "run.weft", "--format", "tfile", "-o", folder / "run.tf")


def browse(folder: Path, target: Program, *commands: str) -> str:
    flags = [word for command in (f"target tfile {folder / 'run.tf'}", *commands) for word in ("-ex", command)]
    shown = run([need(GDB), "-nx", "-batch", *flags, target])
    return shown.stdout + shown.stderr


def printed(output: str) -> list[str]:
    """What each `print` gave, without addresses."""
    return [re.sub(r"0x[0-9a-f]{8,} ?", "", value) for value in re.findall(r"^\$\d+ = (.*)$", output, re.MULTILINE)]


def in_each_frame(*expressions: str) -> list[str]:
    return [command for _ in PARCELS for command in ("tfind", *(f"print {each}" for each in expressions))]


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", "-O2"), ("gcc", "-O0"), ("gcc", "-O2 -no-pie"), ("clang", "-O0"), ("clang", "-O2")]
)
def test_collected_variables_can_be_printed(tmp_path: Path, compiler: str, flags: str) -> None:
    target = SHIPMENTS.built_with(flags, compiler)
    expressions = ["zone", "rate", "parcel->id", "parcel->fragile", "shipped", "stock[zone]", "zone * shipped"]
    exported = export(tmp_path, target, f"ship {{ collect {', '.join(expressions)} }}")
    assert exported.status == 0, exported.stderr
    assert "frames written: 5" in exported.stderr
    output = browse(tmp_path, target, *in_each_frame(*expressions), "print parcel->kilos", "print stock[0]")
    expected = [[n, 2 * (n + 1), 1000 + n, n % 2, 100 + n, 50 + n, n * (100 + n)] for n in PARCELS]
    assert printed(output) == [str(value) for frame in expected for value in frame] + ["<unavailable>"] * 2, output


def test_structs_strings_and_pointers_into_the_executable(tmp_path: Path) -> None:
    export(tmp_path, SHIPMENTS, "ship { collect *parcel, *parcel->to }")
    output = browse(
        tmp_path, SHIPMENTS, "tfind 1", "print parcel->label", "print *parcel->to", "print depot.zip",
        "tfind 3", "print parcel->to", "print parcel->kilos",
    )  # fmt: skip
    assert printed(output) == ['"box 1\\000\\000\\000\\000\\000\\000"', '{city = "Oslo", zip = 150}', "150",
                               "(struct address *) 0x0", "3.5"], output  # fmt: skip


def test_locals_at_a_line_and_tdump(tmp_path: Path) -> None:
    target = SHIPMENTS.built_with("-O0")
    export(tmp_path, target, f"{target.line('priced')} if zone > 1 {{ collect cost, parcel->id, zone + 1 }}")
    output = browse(tmp_path, target, "tstatus", "tfind start", "frame", "tdump", "print rate", "print $rbx")
    assert "Collected 3 trace frames" in output
    assert f"{target.line('priced').split(':')[1]}\t  shipped += 1;" in output
    assert "cost = 36\nparcel->id = 1002\n$zone_1 = 3\n$tid = " in output
    assert printed(output) == ["<unavailable>"] * 2


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_a_return_has_its_arguments_and_its_result(tmp_path: Path, flags: str) -> None:
    target = SHIPMENTS.built_with(flags)
    export(tmp_path, target, "ship:return { collect $args, $retval, $duration, $caller }")
    output = browse(tmp_path, target, *in_each_frame("zone", "$retval", "$duration >= 0"), "info symbol $caller")
    costs = [(2 * n + 1) * (n + 1) + 10 * n + 1 for n in PARCELS]
    assert printed(output) == [str(value) for n in PARCELS for value in (n, costs[n], 1)], output
    assert re.search(r"^main \+ \d+ in section", output, re.MULTILINE)


def test_frames_of_several_probes_and_of_a_library(tmp_path: Path) -> None:
    exported = export(tmp_path, SHIPMENTS, "ship { collect rate }", "tariff { collect zone, service, quotes }")
    advice = re.search(r"add-symbol-file \S+ -o 0x[0-9a-f]+", exported.stderr)
    assert advice
    assert "different registers" in exported.stderr
    output = browse(
        tmp_path, SHIPMENTS, advice[0], "tfind 2", "print rate", "set $before = $time_ns", "tfind tracepoint 2",
        "print $trace_frame", "print zone", "print service", "print quotes", "print $time_ns > $before",
    )  # fmt: skip
    assert printed(output) == ["4", "3", "1", '"express"', "71", "1"], output


def test_without_debug_information_arguments_are_state_variables(tmp_path: Path) -> None:
    target = SHIPMENTS.built_with("-g0")
    export(tmp_path, target, "ship { collect (int)$arg1, $arg0 != 0 }")
    output = browse(tmp_path, target, "tfind 4", "print $int_arg1", "print $esi", "print $arg0_0")
    assert printed(output) == ["4", "4", "1"], output


def test_a_recording_without_events_is_refused(tmp_path: Path) -> None:
    exported = export(tmp_path, SHIPMENTS, "ship { count }")
    assert exported.status == 125
    assert "has no events that GDB can show" in exported.stderr
    assert not (tmp_path / "run.tf").exists()


@pytest.mark.parametrize("source", ["language/classes.cpp", "language/ledger.rs", "against_gdb/algorithms.c"])
def test_gdb_takes_the_tracepoints_of_all_functions_and_inlined_copies(tmp_path: Path, source: str) -> None:
    target = program(source)
    functions = "ledger::*" if source.endswith(".rs") else "*"
    probe = f"{target.name}!{functions} {{ collect $args, $locals }}"
    weft("trace", "--limit", "3000", "-o", tmp_path / "run.weft", "-e", probe, "--", target)
    weft("export", tmp_path / "run.weft", "--format", "tfile", "-o", tmp_path / "run.tf")
    defined = (tmp_path / "run.tf").read_bytes().count(b"\ntp T")
    output = browse(tmp_path, target)
    assert defined > 3
    assert output.count("Created tracepoint") == defined, output
    assert "No symbol" not in output
