"""The shortest runs. When these fail, the other failures say little."""

from harness import Case, attach, changed_code, program, start_target, trace_unharmed

SERVICE = program("service.c")


def test_launched_command(entry: list[str]) -> None:
    result = trace_unharmed("work if number < 3 { collect number }", [SERVICE], entry, stdin="go")
    assert result.column("number") == [0, 1, 2]


def test_probe_that_is_never_hit(entry: list[str]) -> None:
    Case("no input", SERVICE, {"main": 1, "work": 0}).check(entry)


def test_attach_and_detach(entry: list[str]) -> None:
    target = start_target([SERVICE])
    assert target.ask() == "14950"
    recording = attach("work { collect number }", target, entry)
    assert changed_code(target.pid) != []
    assert target.ask() == "29900"
    assert recording.detach().column("number") == list(range(100))
    assert (changed_code(target.pid), target.tracer()) == ([], 0)
    assert target.ask() == "44850"
    assert target.finish().status == 0
