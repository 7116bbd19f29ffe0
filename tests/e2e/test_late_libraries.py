"""Libraries that are loaded and unloaded while weft traces."""

from harness import Case, attach, changed_code, each_case, library, program, start_target, trace_unharmed

LOADER = program("symbols/loader.c")
PLUGIN = library("symbols/plugin.c", flags="-DADDED=1000")
OTHER = library("symbols/plugin.c", flags="-DADDED=2", name="libother-1.2.so")

TEN = list(range(10))


@each_case(
    [
        Case(
            "dlopen",
            LOADER,
            {
                "libplugin!plugin_work { collect number }": TEN,
                "libplugin!plugin_work:return { sum $retval }": {(): 10045},
                f"libplugin!{PLUGIN.line('plugin body')} {{ collect plugin_calls }}": TEN,
            },
            [PLUGIN],
        ),
        Case(
            "constructor and destructor",
            LOADER,
            {"libplugin!plugin_event { collect loading }": [1, 0]},
            [PLUGIN],
        ),
        Case("IFUNC", LOADER, {"libplugin!plugin_indirect { collect $arg0 }": TEN}, [PLUGIN]),
        Case("loaded twice without closing", LOADER, {"libplugin!plugin_work": 20}, [PLUGIN, PLUGIN]),
        Case("again at the same address", LOADER, {"libplugin!plugin_work": 30}, [PLUGIN, "close"] * 3),
        Case(
            "again at another address",
            LOADER,
            {"libplugin!plugin_work { collect plugin_calls }": TEN * 3, "libplugin!plugin_event": 6},
            [PLUGIN, "close", "occupy"] * 3,
        ),
        Case("another library in its place", LOADER, {"libplugin!plugin_work": 10}, [PLUGIN, "close", OTHER]),
        Case(
            "two libraries by turns",
            LOADER,
            {"libplugin!plugin_work": 20, "libother!plugin_work:return { sum $retval }": {(): 130}},
            [PLUGIN, "close", OTHER, "close"] * 2,
        ),
        Case("a hundred times", LOADER, {"libplugin!plugin_work": 1000}, [PLUGIN, "close"] * 100),
    ]
)
def test_probes_wait_for_their_library(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_stack_through_a_late_library() -> None:
    probe = "libplugin!plugin_work { count by $stack }"
    rows = trace_unharmed(probe, [LOADER, PLUGIN, "close", "occupy", PLUGIN]).rows()
    assert [(stack[:3], count) for stack, count in rows.items()] == [(("plugin_work", "load", "main"), 20)]


def test_library_that_never_comes_gets_a_notice() -> None:
    result = trace_unharmed("libplugin!plugin_work { count }", [LOADER, OTHER])
    assert "libplugin" in result.stderr
    assert (result.count(), result.probe()["sites"]) == (0, [])


def test_mistake_that_shows_only_in_the_late_library_leaves_the_target_running() -> None:
    target = start_target([LOADER, "wait", PLUGIN, "wait"])
    recording = attach(["libplugin!plugin_work { collect no_such_variable }", "load { count }"], target)
    assert target.ask() == "10100"
    assert target.finish().status == 0
    assert "no_such_variable" in recording.finish().stderr


def test_detach_restores_a_late_library_and_the_loader(entry: list[str]) -> None:
    target = start_target([LOADER, "wait", PLUGIN, "wait", PLUGIN, OTHER])
    recording = attach("libplugin!plugin_work { count }", target, entry)
    assert target.ask() == "10100"
    assert recording.detach().count() == 10
    assert changed_code(target.pid) == []
    assert target.finish().status == 0


def test_detach_leaves_alone_what_took_a_librarys_place(entry: list[str]) -> None:
    target = start_target([LOADER, PLUGIN, "wait", "close", OTHER, "wait", OTHER])
    recording = attach("libplugin!plugin_work { count }", target, entry)
    assert target.ask() == "120"
    assert recording.detach().count() == 0
    assert changed_code(target.pid) == []
    assert target.finish().stdout == "10100\nready\n120\nready\n120\n"
