"""Each mistake gets status 125 and one message that names its cause, and the target is left alone."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import Nobody, Recording, Word, changed_code, program, start_target, trace, weft

SHOP = program("symbols/shop.c", "symbols/orders.c")
SERVICE = program("service.c")
LOCATIONS = program("symbols/locations.c")


def message_of(*arguments: Word, status: int = 125) -> str:
    ended = weft(*arguments)
    assert (ended.status, ended.stdout) == (status, ""), ended.stderr
    assert len(re.findall("^weft: ", ended.stderr, re.M)) == 1, ended.stderr
    return ended.stderr


def message_for(probe: str, target: Word = SHOP) -> str:
    """The command prints when it runs, so an empty output shows that it did not."""
    return message_of("trace", "-e", probe, "--", target)


def underlined(message: str) -> range:
    lines = message.splitlines()
    [marks] = [line for line in lines if re.fullmatch(r"[ |]*[~^]*\^[~^]*", line)]
    return range(len(marks.rstrip("~^")), len(marks))


# The caret must touch the part between the bars.
@pytest.mark.parametrize(
    "marked",
    [
        "fill_order if price > |{| count }",
        "fill_order if (price > 1 |{| count }",
        "fill_order { |colect| price }",
        "fill_order { collect price |price| }",
        "fill_order if |price = 1|",
        'fill_order if order->symbol == |"open|',
        "fill_order if |price->id|",
        "fill_order if |*price|",
        "fill_order if |*order + 1|",
        'fill_order if |price == "text"|',
        "fill_order { sum |*order| }",
        "fill_order { collect |$retval| }",
        "fill_order { collect (|struct nothing| *)order }",
        "fill_order { collect |$nothing| }",
        "fill_order if price > |99999999999999999999999|",
    ],
)
def test_syntax_and_type_errors_have_a_caret(marked: str) -> None:
    before, part, after = marked.split("|")
    message = message_for(before + part + after)
    [shown] = [line for line in message.splitlines() if line.endswith(before + part + after)]
    start = shown.rindex(before + part + after) + len(before)
    assert set(underlined(message)) & set(range(start, start + len(part))), message


@pytest.mark.parametrize(
    "probe, wrong, nearest",
    [
        ("fil_order", "fil_order", "fill_order"),
        ("libc!mallco", "mallco", "malloc"),
        ("fill_order { collect prise }", "prise", "price"),
        ("fill_order { collect order_filled }", "order_filled", "orders_filled"),
        ("fill_order if order->quantiy > 1", "quantiy", "quantity"),
        ("fill_order { collect order->customer->teir }", "teir", "tier"),
        ("fill_order { collect $stak }", "$stak", "$stack"),
        ("order.c:8", "order.c", "orders.c"),
    ],
)
def test_unknown_name_comes_with_the_nearest(probe: str, wrong: str, nearest: str) -> None:
    message = message_for(probe)
    assert wrong in message and nearest in message


@pytest.mark.parametrize(
    "probe", ["", "   ", "{ count }", "fill_order {", "orders.c:9999", "*0x1", "no*such", "shop!"]
)
def test_probe_that_names_no_place(probe: str) -> None:
    assert len(message_for(probe)) > len("weft: ") + 20


def test_error_as_json() -> None:
    error = trace("fil_order", [SHOP]).refusal()
    assert (error["name"], error["fields"]["function"]) == ("probe.no_such_function", "fil_order")
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", error["id"])
    assert "fill_order" in error["message"]


def test_optimised_out_variable_comes_with_the_lines_that_have_it() -> None:
    message = message_for(f"{LOCATIONS.line('gone')} {{ collect gone }}", LOCATIONS)
    assert "optimised out" in message
    assert re.search(rf"\b{LOCATIONS.line('still there').split(':')[1]}\b", message)


@pytest.mark.parametrize(
    "probe, what_works", [("fill_order { collect price }", "$arg"), (SHOP.line("filled"), "function")]
)
def test_no_debug_information(probe: str, what_works: str) -> None:
    message = message_for(probe, SHOP.built_with("-g0"))
    assert "debug information" in message and what_works in message


@pytest.mark.parametrize("probe", ["work if", "wrok", "work { collect nubmer }", "work if number->x"])
def test_attached_target_is_untouched(probe: str) -> None:
    target = start_target([SERVICE])
    mappings = Path(f"/proc/{target.pid}/maps").read_text()
    assert Recording(["main { count }", probe], ["-p", target.pid]).finish().refusal()
    assert (changed_code(target.pid), target.tracer()) == ([], 0)
    assert Path(f"/proc/{target.pid}/maps").read_text() == mappings
    assert target.ask() == "14950"


def test_no_such_process() -> None:
    never_a_pid = int(Path("/proc/sys/kernel/pid_max").read_text())
    error = Recording("main", ["-p", never_a_pid]).finish().refusal()
    assert error["name"] == "target.no_such_process"
    assert str(never_a_pid) in error["message"]


def test_ptrace_refused_for_another_users_process(nobody: Nobody) -> None:
    target = start_target([nobody.copy(SERVICE)])
    error = Recording("work", ["-p", target.pid], user=nobody).finish().refusal()
    assert error["name"] == "target.ptrace_denied"
    assert "user" in error["message"]
    assert target.ask() == "14950"


def test_ptrace_refused_for_a_process_that_is_not_dumpable(nobody: Nobody) -> None:
    target = start_target([nobody.copy(program("processes/guarded.c")), "not_dumpable"], **nobody.options)
    error = Recording("work", ["-p", target.pid], user=nobody).finish().refusal()
    assert error["name"] == "target.ptrace_denied"
    assert "dumpable" in error["message"]


def test_32_bit_target() -> None:
    narrow = program("processes/exits_32.S", flags="-m32 -nostdlib -static")
    assert trace("_start", [narrow]).refusal()["name"] == "target.not_x86_64"


def test_target_that_is_not_elf(tmp_path: Path) -> None:
    text = tmp_path / "text"
    text.write_text("echo it ran\n")
    text.chmod(0o755)
    result = trace("main", [text])
    assert (result.refusal()["name"], result.stdout) == ("target.not_elf", "")


@pytest.mark.parametrize("command", ["/no/such/program", "no-such-program-on-the-path"])
def test_command_not_found(command: str) -> None:
    assert command in message_of("trace", "-e", "main", "--", command, status=127)


def test_a_process_that_is_named_in_the_wrong_way() -> None:
    assert "write -p 4242" in message_of("locks", "4242", status=127)
    assert "-p" not in message_of("locks", "nonesuch", status=127)
    assert "server is not a process id" in message_of("locks", "-p", "server")


def test_command_that_cannot_be_run(tmp_path: Path) -> None:
    shutil.copyfile(SHOP, tmp_path / "shop")
    for command in (tmp_path / "shop", tmp_path):
        assert os.fspath(command) in message_of("trace", "-e", "main", "--", command, status=126)


@pytest.mark.parametrize(
    "options, named",
    [
        (["--duration", "soon"], "soon"),
        (["--limit", "-1"], "--limit"),
        (["--buffer", "12Q"], "12Q"),
        (["--buffer", "1"], "--buffer"),
        (["--buffer", "9999G"], "--buffer"),
        (["--on-full", "explode"], "explode"),
        (["--no-such-option"], "--no-such-option"),
        (["-f", "/no/such/probes"], "/no/such/probes"),
        (["-o", "/no/such/folder/trace"], "/no/such/folder/trace"),
        (["--print-to", "/no/such/folder/results"], "/no/such/folder/results"),
    ],
)
def test_bad_option(options: list[str], named: str) -> None:
    assert named in message_of("trace", "-e", "main", *options, "--", SHOP)


def test_target_or_probe_is_missing_or_doubled() -> None:
    target = start_target([SERVICE])
    assert "-p" in message_of("trace", "-e", "main")
    assert "-p" in message_of("trace", "-e", "main", "-p", target.pid, "--", SHOP)
    assert "-e" in message_of("trace", "--", SHOP)


def test_error_in_a_probe_file_names_its_line(tmp_path: Path) -> None:
    (tmp_path / "probes").write_text("# fine\nmain\n\nfill_order if price >> { count }\n")
    message = message_of("trace", "-f", tmp_path / "probes", "--", SHOP)
    assert re.search(r"probes\D{1,10}4\b", message)
    assert underlined(message)


def test_control_characters_in_a_message_are_escaped() -> None:
    assert "\033" not in message_for('"\033[2Jname"')
    assert "\033" not in message_of("trace", "-e", "main", "--", "/no/\033[2J", status=127)


def test_refusal_keeps_an_existing_trace_file(tmp_path: Path) -> None:
    (tmp_path / "trace").write_text("yesterday's")
    message_of("trace", "-o", tmp_path / "trace", "-e", "fil_order", "--", SHOP)
    assert (tmp_path / "trace").read_text() == "yesterday's"
