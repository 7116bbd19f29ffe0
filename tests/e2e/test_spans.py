"""`begin` and `end`, in every output."""

import json
from pathlib import Path

from harness import Trace, attach, program, start_target, tallies, trace_unharmed, weft
from harness.control import ctl, report
from harness.page import Page
from harness.perfetto import Exported
from harness.recordings import recorded

JOBS = program("language/jobs.c")
BY_THREAD = ["submit { begin job }", "finish { end job }"]
BY_KEY = ["submit { begin job by job->id }", "finish { end job by job->id; quantiles $duration }"]


def counts(result: Trace) -> tuple[int, ...]:
    [span] = result.of_type("span")
    return span["ended"], span["abandoned"], span["open"], span["without_begin"]


def test_ended_abandoned_and_open() -> None:
    for probes in (BY_THREAD, [probe.replace(" }", " by job }") for probe in BY_THREAD]):
        result = trace_unharmed(probes, [JOBS, "out_of_turn"])
        assert counts(result) == (2, 1, 1, 1) and len(result.of_type("open_span")) == 1
        assert [event.get("missing") for event in result.events()] == [{"$duration": "entry not seen"}, None, None]


def test_another_thread_ends_it(tmp_path: Path) -> None:
    live = trace_unharmed(BY_KEY, [JOBS, "handed_over"], ["-o", tmp_path / "a.weft"])
    result = report(tmp_path / "a.weft")
    durations = result.column("$duration")
    assert all(20e6 * count <= it <= tallies(live)["elapsed"] for count, it in zip((1, 2, 3), durations, strict=True))
    assert counts(result) == (3, 0, 1, 0)
    assert [(line["key"], line["open_ns"] > 60e6) for line in result.of_type("open_span")] == [(4, True)]
    slowest = [json.loads(line) for line in weft("report", "--json", "--slowest", "2", tmp_path / "a.weft").stdout.splitlines()]
    listed = [(line["name"], line["duration_ns"], line["values"]["job->id"]) for line in slowest if line["type"] == "slow_call"]
    assert listed == [("job", durations[2], 3), ("job", durations[1], 2)]


def test_spans_that_overlap_keep_their_lengths_in_exports(browser) -> None:
    recording = recorded("trace", "-e", BY_KEY[0], "-e", BY_KEY[1], "--", JOBS, "handed_over")
    durations = report(recording.path).column("$duration")
    assert sorted(it.end - it.begin for it in Exported(recording).slices if it.name == "job") == durations
    page = Page(browser, recording)
    assert page.column("keyed_span", 2) == ["3"] and page.column("span", 2) == ["3"] and page.column("aggregate-0", 1) == ["3"]
    page.check_it_was_quiet()


def test_a_process_that_ends_abandons_its_spans() -> None:
    assert counts(trace_unharmed(BY_THREAD, [JOBS, "forked"], ["--follow"])) == (1, 1, 0, 1)


def test_no_span_reaches_across_a_pause() -> None:
    target = start_target([JOBS, "told"])
    recording = attach(BY_THREAD, target)
    assert target.ask("s\n?") == "ok"
    ctl(target, "pause")
    assert target.ask("f\ns\n?") == "ok"
    ctl(target, "resume")
    assert target.ask("f\ns\nf\n?") == "ok"
    assert counts(recording.detach()) == (1, 0, 0, 1)
