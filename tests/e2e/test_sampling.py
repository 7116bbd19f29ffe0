"""Samples fall evenly on programs that keep step with the sampler, or start children all the time."""

import os
from collections import Counter

import pytest
from harness import WEFT, need, program, run, tallies, weft
from harness.perfetto import Exported
from harness.profiles import Profile, record
from harness.recordings import recorded

RHYTHMS = program("profile/rhythms.c")
CLOCK = ["--event", "cpu-clock"]
PERIOD_NS = 1_000_000_000 // 999


def assert_three_quarters(profile: Profile, period_ns: int) -> None:
    """Of 1,000 independent samples, the share is further off once in ten million runs."""
    weights = profile.hotspots("total_weight")
    assert weights["most"] / (weights["most"] + weights["least"]) == pytest.approx(0.75, abs=0.075)
    assert weights["most"] == period_ns * profile.hotspots("total")["most"]


@pytest.mark.parametrize("place", ["in_main", "in_thread", "in_child"])
def test_a_loop_as_long_as_the_period(place: str) -> None:
    profile = record("profile", *CLOCK, "--follow", "--", RHYTHMS, place, PERIOD_NS)
    assert_three_quarters(profile, PERIOD_NS)
    assert profile.totals["taken"] + profile.totals["lost"] == pytest.approx(1000, rel=0.2)


def test_a_loop_as_long_as_the_period_through_ptrace() -> None:
    profile = record("profile", "--ptrace", "--frequency", 1000, "--", RHYTHMS, "in_thread", 1_000_000)
    assert_three_quarters(profile, 1_000_000)
    assert profile.totals["taken"] + profile.totals["lost"] == pytest.approx(1000, rel=0.2)


def usual_gap(*options: str | int) -> int:
    """Between samples, in 10 µs."""
    exported = Exported(recorded("profile", *CLOCK, *options, "--", RHYTHMS, "in_thread", 200_000))
    times = [it.begin for it in exported.instants if it.category == "sample"]
    return Counter(round((later - earlier) / 10_000) for earlier, later in zip(times, times[1:])).most_common(1)[0][0]


def test_only_an_explicit_period_is_exact() -> None:
    assert usual_gap("--period", 1_000_000) == 100
    assert 88 <= usual_gap("--frequency", 1000) <= 97


@pytest.mark.parametrize("variant", ["forks", "child_forks", "starts_threads"])
def test_a_parent_keeps_its_samples_when_children_end(variant: str) -> None:
    one_cpu = [need("taskset"), "-c", min(os.sched_getaffinity(0))]
    profile = Profile.of(run([*one_cpu, WEFT, "profile", "--json", *CLOCK, "--follow", "--", RHYTHMS, variant, 1500]))
    assert profile.hotspots("total_weight")["busy"] == pytest.approx(tallies(profile)["busy_ns"], rel=0.3)


@pytest.mark.parametrize("sampler", [CLOCK, ["--ptrace"]])
def test_time_that_no_sample_stands_for_is_said(sampler: list[str]) -> None:
    """Each child works for 0.3 ms, and the period is 10."""
    recording = recorded("profile", *sampler, "--frequency", 100, "--follow", "--", RHYTHMS, "brief_children", 700)
    [totals] = [line for line in recording.report() if line["type"] == "samples"]
    if totals["unsampled_ns"] is None:
        assert totals["threads_ended"] >= 700 and "went untaken" in weft("report", recording.path).stderr
    else:
        assert totals["unsampled_ns"] >= 0.6 * 700 * 300_000 and "went unsampled" in weft("report", recording.path).stderr
