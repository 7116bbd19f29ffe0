"""The variables of `set`, which all threads update at once."""

import pytest
from harness import program, trace, trace_unharmed

COUNTS = program("language/shared_counts.c")
STEPS = 4 * 200_000


def test_no_addition_is_lost() -> None:
    added = {
        "$a = $a + 1": 1,
        "$b = amount + $b": 3,
        "$c = $c - amount": -3,
        "$d = 10 - (amount - $d) + 2 * amount": 13,
        "$e += amount << 1": 6,
        "$f -= amount - 1": -2,
        "$g = amount > 2 ? $g + 2 : $g": 2,
    }
    sets = "; ".join(f"set {text}" for text in added)
    names = [text.split()[0] for text in added]
    result = trace_unharmed([f"step {{ {sets} }}", f"finish {{ collect {', '.join(names)} }}"], [COUNTS])
    assert result.values("finish") == [{name: STEPS * each for name, each in zip(names, added.values())}]
    assert result.probe("step")["faults"] == 0


@pytest.mark.parametrize("update", ["$n += amount / 3.0", "$n = ($n + 1) % 1000000007", "$n = $n + $n / $n"])
def test_no_other_update_is_lost(update: str) -> None:
    probes = ["main { set $n = 1 }", f"step {{ set {update} }}", "finish { collect $n }"]
    result = trace_unharmed(probes, [COUNTS])
    assert (result.column("$n", "finish"), result.probe("step")["faults"]) == ([1 + STEPS], 0)


@pytest.mark.parametrize("action", ["set $w += str(word)", "max str(word)"])
def test_a_string_is_not_kept_as_its_address(action: str) -> None:
    assert trace(f"finish {{ {action} }}", [COUNTS]).refusal()["name"] == "probe.string_is_no_number"


def test_a_pointer_is_kept_as_an_address() -> None:
    result = trace_unharmed("finish { set $w = word; collect str($w) }", [COUNTS])
    assert result.column("str($w)") == ["done"]
