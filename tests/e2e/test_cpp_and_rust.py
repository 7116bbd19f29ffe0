"""Functions and values as C++ and Rust name them."""

from typing import Any

from harness import Case, each_case, program

CLASSES = program("language/classes.cpp")
LEDGER = program("language/ledger.rs")

LONG_NAME = "a name too long for the small buffer"

CPP: dict[str, dict[str, Any]] = {
    "overloads": {"market::Book::add { collect quantity }": [1, 2, 4.5], "other::add": 1},
    "this and base classes": {
        "market::Book::add { collect count, this->count, name, depth_ }": [
            (n, n, "short", 9) for n in (0, 1, 3)
        ]
    },
    "virtual base": {"market::Left::visit { collect root, this->left }": [(11, 12)]},
    "strings and references": {
        "market::Book::place { collect owner, price, (int)side }": [
            ("ann", 10, 1),
            (LONG_NAME, 20, 2),
            ("ann\0ex", 30, 2),
        ]
    },
    "string comparison": {'market::Book::place if owner == "ann" { collect price + 1 }': [11]},
    "long string comparison": {
        f'market::Book::place if owner != "{LONG_NAME}" {{ collect price }}': [10, 30]
    },
    "scoped enumerator": {"market::Book::place if side == market::Side::sell": 2},
    "templates": {
        "market::twice:return { collect $retval }": [8, 10],
        "market::Box::put { collect value }": [1, 2],
    },
    "one instantiation": {'"market::Box<int>::put" { collect value }': [1]},
    "constructor and destructor": {
        "market::Book::Book { collect title }": ["short"],
        '"market::Book::~Book" { collect count }': [7],
    },
    "operator": {'"market::Book::operator*":return { collect $retval }': [70]},
    "anonymous namespace": {"hidden { collect number }": [5]},
    "wildcards": {"market::Book::a?d": 3, "*::add": 4},
    "qualified globals": {"market::Book::title { collect market::limit, market::Book::opened }": [(77, 3)]},
    "returned string": {"market::Book::title:return { collect $retval }": ["short"]},
    "caller": {"market::Book::place { count by $caller }": {"main": 3}},
}


@each_case([Case(name, CLASSES, expected) for name, expected in CPP.items()])
def test_cpp(case: Case, entry: list[str]) -> None:
    case.check(entry)


# Clang may drop what a function does not use, or copy it into its caller, unless it does not optimise.
@each_case([Case(name, CLASSES.built_with("-O0", "clang++"), expected) for name, expected in CPP.items()])
def test_cpp_by_clang(case: Case) -> None:
    case.check()


RUST: dict[str, Any] = {
    "ledger::books::interest { collect amount, percent + 0, rate }": [(100, turn, 1.5) for turn in (1, 2, 3)],
    "ledger::books::interest:return { collect $retval }": [101, 201, 301],
    "ledger::books::Account::deposit { collect amount, self->balance }": [(10, 0), (20, 10), (30, 30)],
    "ledger::books::larger { collect left, right }": [(1, 2), (4, 3)],
}


@each_case(
    [
        Case("legacy mangling", LEDGER, RUST),
        Case("v0 mangling", LEDGER.built_with("-C symbol-mangling-version=v0"), RUST),
        Case(
            "symbols only",
            LEDGER.built_with("-C strip=debuginfo"),
            {"ledger::books::interest": 3, "*::larger": 2},
        ),
    ]
)
def test_rust(case: Case, entry: list[str]) -> None:
    case.check(entry)
