"""At a limit things work, and past one a value is cut visibly. test_refusals.py has what is refused."""

import re
from pathlib import Path

import pytest
from harness import Word, program, trace, trace_unharmed, weft

LARGE = program("language/large.c")
RECURSION = program("control_flow/recursion.c")
SAMPLES = program("language/samples.c")
THREADS = program("processes/threads.c")


def test_a_string_length_past_the_limit_still_ends_at_the_terminator() -> None:
    text = "str(name, 1000000000)"
    assert trace(f"sample {{ collect {text} }}", [SAMPLES, 1]).column(text) == ["zero"]


def test_a_thousand_probes_on_one_function(tmp_path: Path) -> None:
    probes = [f"sample if number >= {least} {{ collect number }}" for least in range(1000)]
    (tmp_path / "probes").write_text("\n".join(probes))
    result = trace_unharmed([], [SAMPLES, 20], ["-f", tmp_path / "probes"])
    assert [line["events"] for line in result.of_type("probe")] == [
        max(20 - least, 0) for least in range(1000)
    ]


def text_of(probe: str, *command: Word) -> str:
    ended = weft("trace", "-e", probe, "--", *command)
    assert ended.status == 0, ended.stderr
    return ended.stdout


def test_long_string_is_cut_visibly() -> None:
    [text] = trace_unharmed("takes_large { collect text }", [LARGE]).column("text")
    assert len(text) >= 64 and ("abcdefghijklmnopqrstuvwxyz" * 1000).startswith(text.rstrip(".…"))
    assert re.search(r"\.\.\.|…", text_of("takes_large { collect text }", LARGE))


def test_large_struct_is_refused_or_cut_visibly() -> None:
    probe = "takes_large { collect *large }"
    result = trace(probe, [LARGE])
    if result.status != 0:
        assert re.search(r"\d", result.refusal()["message"])
    else:
        [value] = result.column("*large")
        assert (value["first"], value.get("last")) == (1, None)
        assert re.search(r"\.\.\.|…", text_of(probe, LARGE))
    assert trace_unharmed("takes_large { collect large->last }", [LARGE]).column("large->last") == [2]


def test_deep_stack_is_cut_visibly() -> None:
    probe = "at_bottom { collect $stack }"
    [stack] = trace_unharmed(probe, [RECURSION, 10_000]).column("$stack")
    assert stack[:16] == ["at_bottom", *["descend"] * 15] and "main" not in stack
    assert re.search(r"\.\.\.|…", text_of(probe, RECURSION, 10_000))


@pytest.mark.parametrize("threads", [1000, pytest.param(9000, marks=pytest.mark.long)])
def test_very_many_threads_are_counted_or_told_of(threads: int) -> None:
    result = trace_unharmed("work { collect number }", [THREADS, "together", threads, 2])
    later_notices = result.stderr.partition("weft: tracing")[2].partition("\n")[2]
    assert result.hits() == 2 * threads or "thread" in later_notices
