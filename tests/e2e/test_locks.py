"""weft locks, on programs whose schedule is forced, so that every count is known."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import WEFT, Process, Trace, need, program, run, start_target, tallies, wait_until, weft
from harness.control import ctl, report

FORMS = program("locks/forms.c")
AWKWARD = program("locks/awkward.c")
WRAPPERS = program("locks/wrappers.cpp", flags="-std=c++17")
IN_KERNEL = program("locks/in_kernel.c")

LIBRARIES = {
    "glibc": FORMS,
    "static glibc": FORMS.built_with("-static"),
    "musl": FORMS.built_with(compiler="musl-gcc"),
    "static musl": FORMS.built_with("-static", compiler="musl-gcc"),
}
each_library = pytest.mark.parametrize("forms", LIBRARIES.values(), ids=LIBRARIES.keys())

HOLD_NS = 2_000_000  # as in schedule.h


def read_results(ended, path):
    return Trace(ended.status, ended.stdout, ended.stderr, [json.loads(line) for line in path.read_text().splitlines()])


@pytest.fixture
def locks(tmp_path):
    def record(*command, options=(), status=0):
        results = tmp_path / "results.jsonl"
        ended = weft("locks", "--json", "--print-to", results, *options, "--", *command)
        assert ended.status == status, ended.stderr
        return read_results(ended, results)

    return record


def rows(result, name):
    return [row for row in result.of_type("lock") if row["name"] == name]


def row(result, name, site):
    (only,) = [row for row in rows(result, name) if row["site"] == site]
    return only


def counts(result, name):
    """For each site: count, contended and blocked_others."""
    totals = {}
    for found in rows(result, name):
        before = totals.get(found["site"], (0, 0, 0))
        more = (found["count"], found["contended"], found["blocked_others"])
        totals[found["site"]] = tuple(map(sum, zip(before, more, strict=True)))
    return totals


def still_open(result):
    """musl ends a program with a lock of its own held."""
    return [found for found in result.of_type("open_lock") if found["module"] != "libc.so"]


def notices(result):
    """Without that of waits for the C library's own locks, on which threads that start or end can always meet."""
    found = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    return [it for it in found if it["name"] != "locks.other_waits" or it["fields"].get("in_c_library") != it["fields"]["count"]]


def place(found):
    return f"{Path(found['file']).name}:{found['line']}"


@each_library
def test_one_contended_lock_among_quiet_ones(locks, forms):
    result = locks(forms, "one_contended")
    assert counts(result, "hot") == {"hold_hot": (10, 0, 10), "wait_for_hot": (10, 10, 0)}
    for name, count in [("quiet[0]", 1000), ("quiet[1]", 10_000), ("table.shards[2].guard", 1000)]:
        assert counts(result, name) == {"pass_quietly": (count, 0, 0)}
        assert row(result, name, "pass_quietly")["wait_total_ns"] == 0
    waiter, holder = result.of_type("lock")[:2]
    assert (place(waiter), place(holder)) == (FORMS.line("waits"), FORMS.line("holds"))
    elapsed = tallies(result)["elapsed_ns"]
    assert 10 * HOLD_NS <= waiter["wait_total_ns"] <= elapsed
    assert 10 * HOLD_NS <= holder["hold_total_ns"] <= elapsed - waiter["hold_total_ns"]
    assert holder["hold_avg_ns"] == holder["hold_total_ns"] // 10 <= holder["hold_max_ns"] < holder["hold_total_ns"]
    assert holder["blocked_others_ns"] == waiter["wait_total_ns"] > waiter["wait_max_ns"] >= HOLD_NS
    assert not still_open(result)
    assert (result.probe()["skipped"], result.probe()["lost"], notices(result)) == ([], 0, [])


@each_library
@pytest.mark.parametrize("variant", ["normal", "recursive", "checking", "robust", "inheriting"])
def test_each_type_of_mutex_in_each_form(locks, forms, variant):
    result = locks(forms, variant)
    assert counts(result, "mutex") == {
        "plain": (2, 1, 0),
        "timed": (2, 1, 0),
        "tries": (1, 0, 0),
        "gives_up": (0, 1, 0),
        "holder": (4, 0, 3),
    }
    assert row(result, "mutex", "tries")["failed_tries"] == row(result, "mutex", "gives_up")["timeouts"] == 1
    assert not still_open(result)


@each_library
def test_a_recursion_is_one_hold_and_no_wait(locks, forms):
    result = locks(forms, "reentry")
    assert counts(result, "mutex") == {"reentry": (1, 0, 0), "plain": (1, 0, 0), "tries": (1, 0, 0)}
    assert row(result, "mutex", "reentry")["hold_total_ns"] >= HOLD_NS
    assert row(result, "mutex", "plain")["hold_total_ns"] == 0


@each_library
def test_calls_that_fail_change_nothing(locks, forms):
    result = locks(forms, "mistakes")
    assert counts(result, "mutex") == {"mistakes": (1, 0, 0)}
    assert row(result, "mutex", "mistakes")["hold_total_ns"] >= 10 * HOLD_NS


@each_library
def test_a_dead_owner_makes_nobody_wait(locks, forms):
    result = locks(forms, "owner_dies")
    assert counts(result, "mutex") == {"dies_holding": (1, 0, 0), "owner_dies": (1, 0, 0)}
    assert not still_open(result)


@each_library
def test_readers_wait_only_for_writers(locks, forms):
    result = locks(forms, "read_write")
    assert counts(result, "rwlock") == {
        "long_reader": (2, 0, 2),
        "long_writer": (3, 0, 3),
        "reads": (5, 1, 0),
        "reads_timed": (1, 1, 0),
        "writes": (2, 2, 0),
        "writes_timed": (1, 1, 0),
        "tries_both": (4, 0, 0),
    }
    tried = {found["kind"]: found["failed_tries"] for found in rows(result, "rwlock") if found["site"] == "tries_both"}
    assert tried == {"read": 0, "write": 2}
    # These two last while another thread starts.
    assert all(row(result, "rwlock", site)["hold_total_ns"] > 0 for site in ("long_reader", "long_writer"))
    assert not still_open(result)


@each_library
def test_spin_locks(locks, forms):
    result = locks(forms, "spinning")
    assert counts(result, "spin") == {"spins": (2, 1, 0), "tries_spin": (1, 0, 0), "spinning": (1, 0, 1)}
    assert row(result, "spin", "tries_spin")["failed_tries"] == 1


@each_library
def test_c11_mutexes(locks, forms):
    result = locks(forms, "c11")
    assert counts(result, "c11_mutex") == {
        "c11_plain": (2, 1, 0),
        "c11": (1, 0, 0),
        "c11_sleeps": (1, 0, 2),
        "c11_fails": (0, 1, 0),
    }


@each_library
def test_a_condition_wait_releases_the_hold(locks, forms):
    result = locks(forms, "conditions")
    assert counts(result, "mutex") == {"consumer": (1, 0, 0), "plain": (1, 0, 0), "sleeps": (1, 0, 0)}
    measured = tallies(result)
    assert row(result, "mutex", "consumer")["hold_total_ns"] <= measured["before_sleep_ns"]
    assert row(result, "mutex", "sleeps")["hold_total_ns"] <= measured["after_sleep_ns"]


@pytest.mark.parametrize("library", ["glibc", "static glibc"])
def test_the_forms_that_take_a_clock(locks, library):
    result = locks(LIBRARIES[library], "clocks")
    assert counts(result, "mutex") == {"holder": (1, 0, 1), "by_clock": (2, 1, 0)}
    assert counts(result, "rwlock") == {"long_writer": (1, 0, 1), "rwlock_by_clock": (2, 1, 0)}


@pytest.mark.parametrize(
    ("compiler", "flags"), [("g++", "-O2"), ("g++", "-O0"), ("g++", "-O2 -fno-inline -fno-plt"), ("clang++", "-O0")]
)
def test_the_site_is_outside_the_standard_wrappers(locks, compiler, flags):
    result = locks(WRAPPERS.built_with(flags, compiler))
    found = {(row["name"], row["site"], place(row), row["count"]) for row in result.of_type("lock") if "shop" in row["name"]}
    assert found == {
        ("shop::book.mutex", "shop::guards", WRAPPERS.line("guard"), 5),
        ("shop::book.prices", "shop::shares", WRAPPERS.line("shared"), 5),
        ("shop::book.audit", "shop::times", WRAPPERS.line("timed"), 5),
        ("shop::first", "shop::takes_two", WRAPPERS.line("scoped"), 5),
        ("shop::second", "shop::takes_two", WRAPPERS.line("scoped"), 5),
        ("shop::sleeps()::local", "shop::sleeps", WRAPPERS.line("unique"), 5),
        ("shop::sleeps()::local", "shop::sleeps", WRAPPERS.line("sleeps"), 5),
    }


def test_without_debug_information_a_lock_has_its_symbol_and_offset(locks):
    result = locks(FORMS.built_with("-g0"), "one_contended")
    assert counts(result, "table+0x70") == {"pass_quietly": (1000, 0, 0)}  # 8 + 2 * 48 + 8


def test_locks_released_out_of_order(locks):
    result = locks(AWKWARD, "out_of_order")
    assert HOLD_NS <= row(result, "first", "out_of_order")["hold_total_ns"] <= tallies(result)["first_ns"]
    assert row(result, "second", "out_of_order")["hold_total_ns"] >= 10 * HOLD_NS


def test_a_lock_released_by_another_thread(locks):
    result = locks(AWKWARD, "handed_over")
    assert counts(result, "first") == {"handed_over": (3, 0, 0)}
    found = row(result, "first", "handed_over")
    assert found["hold_avg_ns"] == found["hold_total_ns"] // 3 >= HOLD_NS
    assert not still_open(result)


def test_a_queue_is_charged_to_the_holder_that_it_formed_behind(locks):
    assert counts(locks(AWKWARD, "queue"), "first") == {"queue": (1, 0, 4), "pass": (4, 4, 0)}


def test_under_a_race_each_wait_has_one_cause(locks):
    ((count, contended, blocked_others),) = counts(locks(AWKWARD, "racing"), "first").values()
    assert (count, contended) == (800_000, blocked_others)


def test_a_full_table_counts_what_it_could_not_keep(locks):
    result = locks(AWKWARD, "million")
    kept = sum(row["count"] for row in result.of_type("lock"))
    (notice,) = notices(result)
    assert (notice["name"], notice["fields"]["count"]) == ("locks.table_full", result.probe()["lost"])
    # The C library takes a few locks of its own.
    assert 1_000_002 <= kept + result.probe()["lost"] <= 1_000_020
    assert kept > 65_000
    assert counts(result, "first")["pass"] == (1, 1, 0)


def test_a_handler_takes_a_lock_during_a_wait(locks):
    result = locks(AWKWARD, "interrupted")
    assert counts(result, "first") == {"interrupted": (1, 0, 1), "pass": (1, 1, 0)}
    assert counts(result, "second") == {"pass": (1, 0, 0)}


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_cancelled_condition_wait_leaves_nothing_open(locks, compiler):
    result = locks(AWKWARD.built_with(compiler=compiler), "cancelled")
    assert counts(result, "first") == {"sleep_for_ever": (1, 0, 0), "pass": (1, 0, 0)}
    assert (still_open(result), notices(result)) == ([], [])


def test_a_bad_pointer_faults_in_the_program(locks):
    assert counts(locks(AWKWARD, "bad_pointer", status=7), "first") == {"pass": (1, 0, 0)}


def test_followed_processes_have_rows_of_their_own(locks):
    assert [row["count"] for row in rows(locks(AWKWARD, "forks"), "first")] == [1]
    followed = rows(locks(AWKWARD, "forks", options=["--follow"]), "first")
    assert sorted({row["pid"]: row["count"] for row in followed}.values()) == [1, 2]


def test_a_deadlock_shows_who_holds_and_who_waits(tmp_path):
    path = tmp_path / "deadlock.weft"
    ended = weft("locks", "-o", path, "--", AWKWARD, "deadlock")
    threads = tallies(ended)
    found = {(it["tid"], it["site"], it["state"], it["name"], it["deadlocked"]) for it in still_open(report(path))}
    assert found == {
        (threads["forwards"], "forwards", "holds", "first", True),
        (threads["forwards"], "forwards", "waits", "second", True),
        (threads["backwards"], "backwards", "holds", "second", True),
        (threads["backwards"], "backwards", "waits", "first", True),
    }
    assert "Deadlock: threads {}, {} ".format(*sorted(threads.values())) in weft("report", path).stdout


def attach_to(target, results, *options):
    recording = Process([WEFT, "locks", "--json", "--print-to", results, *options, "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    return recording


def detach(recording, results):
    recording.signal(signal.SIGINT)
    return read_results(recording.finish(), results)


def go_on(target):
    assert target.ask() == "done"


def test_locks_held_at_attach_and_at_the_end(tmp_path):
    target = start_target([AWKWARD, "held_at_attach"])
    recording = attach_to(target, tmp_path / "results")
    go_on(target)
    result = detach(recording, tmp_path / "results")
    assert counts(result, "first") == {"pass": (1, 1, 0), None: (0, 0, 1)}
    assert counts(result, "nested") == {"pass": (1, 0, 0)}
    (still,) = result.of_type("open_lock")
    assert (still["name"], still["tid"], still["state"], still["deadlocked"]) == ("second", target.pid, "holds", False)
    assert target.finish().status == 0


def test_waiting_for_weft_is_no_part_of_a_hold(tmp_path):
    target = start_target([AWKWARD, "loads_library"])
    recording = attach_to(target, tmp_path / "results")
    # At a dlopen, the target waits 250 ms for a weft that is stopped.
    recording.signal(signal.SIGSTOP)
    wait_until(lambda: recording.state() == "T", "weft to stop")
    go_on(target)
    recording.signal(signal.SIGCONT)
    result = detach(recording, tmp_path / "results")
    elapsed = tallies(target.finish())["first_ns"]
    holds = [found["hold_total_ns"] for found in result.of_type("lock") if found["site"] == "loads_library"]
    assert len(holds) == 2 and all(HOLD_NS <= hold <= elapsed - 240_000_000 for hold in holds)


def test_pause_reset_and_snapshot(tmp_path):
    target = start_target([AWKWARD, "on_request"])
    recording = attach_to(target, tmp_path / "results")

    def so_far():
        ctl(target, "snapshot", tmp_path / "snapshot.weft")
        return counts(report(tmp_path / "snapshot.weft"), "first")

    go_on(target)
    assert so_far() == {"pass": (100, 0, 0)}
    ctl(target, "pause")
    go_on(target)
    ctl(target, "resume")
    go_on(target)
    assert so_far() == {"pass": (200, 0, 0)}
    ctl(target, "reset")
    assert so_far() == {}
    go_on(target)
    found = row(detach(recording, tmp_path / "results"), "first", "pass")
    assert found["count"] == 100
    assert found["hold_max_ns"] <= found["hold_total_ns"]


def test_running_totals_and_metrics(tmp_path):
    target = start_target([AWKWARD, "on_request"])
    metrics = tmp_path / "shop.prom"
    recording = Process([WEFT, "locks", "--json", "--interval", "20ms", "--metrics", metrics, "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    go_on(target)
    interim = re.compile(r'"site":"pass",.*"count":100,.*"interim":true')
    wait_until(lambda: bool(interim.search(recording.stdout.so_far())), "the totals so far are printed")
    recording.signal(signal.SIGINT)
    assert recording.finish().status == 0
    series = 'weft_lock_acquisitions_total{recording="shop",lock="first",kind="mutex",site="pass"} 100'
    assert series in metrics.read_text().splitlines()
    assert run(["sh", "-c", f'{need("promtool")} check metrics <"$0"', metrics]).status == 0


def test_attaching_again_and_again_to_threads_that_race(tmp_path):
    target = start_target([AWKWARD, "race_until_told"])
    for _ in range(5):
        ended = weft("locks", "--json", "--print-to", tmp_path / "results", "--duration", "30ms", "-p", target.pid)
        assert ended.status == 0, ended.stderr
        assert not any(found["deadlocked"] for found in still_open(read_results(ended, tmp_path / "results")))
    assert target.finish().status == 0


def test_it_needs_no_root(nobody):
    command = [nobody.copy(WEFT), "locks", "--json", "--", nobody.copy(FORMS), "one_contended"]
    lines = [json.loads(line) for line in run(command, **nobody.options).stdout.splitlines()]
    assert (lines[0]["name"], lines[0]["contended"]) == ("hot", 10)


def test_text_and_exports_from_a_file(tmp_path):
    path = tmp_path / "locks.weft"
    assert weft("locks", "-o", path, "--", FORMS, "one_contended").status == 0
    text = weft("report", path)
    heading, waiter, holder = (line.split() for line in text.stdout.splitlines()[:3])
    assert heading[:2] == ["COUNT", "WAITED"]
    assert waiter[:2] + waiter[-4:] == ["10", "10", "hot", "mutex", "wait_for_hot", f"({FORMS.line('waits')})"]
    assert holder[-5:-1] == ["10", "hot", "mutex", "hold_hot"]
    assert "10 waits, 0 lost" in text.stderr
    waited = report(path).lines[0]["wait_total_ns"]
    assert weft("export", path, "--format", "folded", "-o", "-").stdout == f"wait_for_hot;hot {waited}\n"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(["-a"], "locks.all_needs_kernel"), (["--", FORMS.built_with("-static -s"), "normal"], "locks.no_functions")],
)
def test_refusals(arguments, name):
    ended = weft("locks", "--json", *arguments)
    assert (ended.status, json.loads(ended.stderr)["name"]) == (125, name)


def reader_of_terminal(result):
    (found,) = [row for row in result.of_type("lock") if (row["site"], row["kind"]) == ("n_tty_read", "mutex")]
    assert found["contended"] == 5
    assert 5 * 20_000_000 <= found["wait_total_ns"] <= tallies(result)["elapsed_ns"]
    return found


@pytest.mark.skipif(os.geteuid() != 0, reason="BPF needs root")
def test_waits_in_the_kernel(locks):
    result = locks(IN_KERNEL, options=["--kernel"])
    lacks_holds = any(notice["name"] == "locks.no_kernel_holds" for notice in notices(result))
    assert reader_of_terminal(result)["count"] == (None if lacks_holds else 10)


def test_holds_in_the_kernel(guest):
    result = guest.record("locks", ["--kernel", "--", IN_KERNEL])
    assert result.status == 0, result.stderr
    found = reader_of_terminal(result)
    assert (found["count"], found["blocked_others"]) == (10, 5)
    assert 5 * 20_000_000 <= found["hold_total_ns"] <= tallies(result)["elapsed_ns"]
    assert row(result, "devpts_mutex", "ptmx_open")["count"] == 1
