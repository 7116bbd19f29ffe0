"""Seeded programs in C++ and Rust that build nested values, print each as JSON, and pass it to a function of its own."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from .programs import PROGRAMS

DEEPEST = 3


@dataclass(frozen=True)
class Kind:
    """A type, and a maker of expressions that have it."""

    name: str
    make: Callable[[], str]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def word(self) -> str:
        return '"' + "".join(self.random.choices("abc", k=self.random.choice([0, 1, 3, 7, 8, 9, 15, 16, 23, 24]))) + '"'

    def several(self, make: Callable[[], str], depth: int) -> str:
        return ", ".join(make() for _ in range(self.random.choice([0, 1, 2, 3, 30 if depth == 1 else 2])))

    def number(self, low: int, high: int) -> int:
        return self.random.choice([low, high, self.random.randint(low, high), self.random.randint(max(low, -50), 50)])

    def kinds(self, count: int) -> list[Kind]:
        """The outermost types take turns, so that each comes up."""
        return [self.nested(1 + turn // self.NESTED % DEEPEST, turn % self.NESTED) for turn in range(count)]

    def kind(self, depth: int) -> Kind:
        return self.random.choice(self.leaves()) if depth == 0 else self.nested(depth, self.random.randrange(self.NESTED))


class Cpp(Generator):
    NESTED = 20

    def keys(self) -> list[Kind]:
        numbers = [("int", -(2**31) + 1, 2**31 - 1), ("unsigned long", 0, 2**63 - 1), ("short", -(2**15), 2**15 - 1)]
        kinds = [Kind(name, lambda name=name, low=low, high=high: f"static_cast<{name}>({self.number(low, high)})") for name, low, high in numbers]
        return [*kinds, Kind("std::string", lambda: f"std::string({self.word()})")]

    def leaves(self) -> list[Kind]:
        return [
            *self.keys(),
            Kind("bool", lambda: self.random.choice(["true", "false"])),
            Kind("double", lambda: f"{self.number(-99, 99)}.5"),
            Kind("long double", lambda: f"{self.number(-99, 99)}.25L"),
            Kind("std::string_view", lambda: f'std::string_view({self.word()} "__").substr(1)'),
            Kind("std::filesystem::path", lambda: f"std::filesystem::path({self.word()})"),
            Kind("std::chrono::milliseconds", lambda: f"std::chrono::milliseconds({self.number(-9999, 9999)})"),
            Kind("std::chrono::sys_seconds", lambda: f"std::chrono::sys_seconds(std::chrono::seconds({self.number(0, 2**31)}))"),
            Kind("std::shared_ptr<int>", lambda: self.random.choice(["std::make_shared<int>(1)", "std::shared_ptr<int>()"])),
        ]

    def nested(self, depth: int, which: int) -> Kind:
        inner, other, key = self.kind(depth - 1), self.kind(self.random.randrange(depth)), self.random.choice(self.keys())

        def listed(name: str, make: Callable[[], str], wrap: str = "") -> Kind:
            return Kind(name, lambda: f"{wrap}({name}(std::initializer_list<{name}::value_type>{{{self.several(make, depth)}}}))")

        def built(name: str, *parts: Kind) -> Kind:
            return Kind(name, lambda: f"{name}{{{', '.join(part.make() for part in parts)}}}")

        def entry() -> str:
            return f"{{{key.make()}, {inner.make()}}}"

        a, b = inner.name, other.name
        variant = f"std::variant<{a}, {b}, int>"
        return [
            *(listed(f"std::{name}<{a}>", inner.make) for name in ("vector", "list")),
            listed(f"std::deque<{a}>", inner.make, "shifted"),
            *(listed(f"std::{name}map<{key.name}, {a}>", entry) for name in ("", "multi", "unordered_", "unordered_multi")),
            *(listed(f"std::{name}set<{key.name}>", key.make) for name in ("", "multi", "unordered_", "unordered_multi")),
            listed(f"std::map<{key.name}, {a}, std::greater<>>", entry),
            listed("std::vector<bool>", lambda: self.random.choice(["true", "false"])),
            Kind(f"std::array<{a}, 2>", lambda: f"std::array<{a}, 2>{{{{{inner.make()}, {inner.make()}}}}}"),
            Kind(f"std::span<{a}>", lambda: f"std::span<{a}>(new {a}[3]{{{inner.make()}, {inner.make()}, {inner.make()}}}, 2)"),
            built(f"std::pair<{a}, {b}>", inner, other),
            built(f"std::tuple<{a}, {key.name}, {b}>", inner, key, other),
            built(f"Record<{a}, {b}>", inner, other),
            Kind(f"std::optional<{a}>", lambda: f"std::optional<{a}>({self.random.choice(['', f'std::in_place, {inner.make()}'])})"),
            Kind(variant, lambda: self.random.choice([f"{variant}(std::in_place_index<{place}>, {it.make()})" for place, it in enumerate([inner, other])])),
        ][which]

    def source(self, count: int) -> str:
        kinds = [*self.kinds(count - 2), Kind("std::atomic<long>", lambda: "-7"), Kind("std::unique_ptr<int>", lambda: "new int")]
        lines = [
            f'#include "{PROGRAMS}/containers/show.h"',
            "template <typename A, typename B> struct Record { A a; B b;",
            r"""  void show_members() const { std::cout << "{\"a\":"; show(a); std::cout << ",\"b\":"; show(b); std::cout << '}'; } };""",
        ]
        for number, kind in enumerate(kinds):
            lines += [f"__attribute__((noinline)) void take{number}(const {kind.name}& it) {{ std::cout << {number} << ' '; show(it); std::cout << std::endl; }}"]
            lines += [f"__attribute__((noinline)) void make{number}() {{ auto it = {kind.name}({kind.make()}); take{number}(it); }}"]
        return "\n".join([*lines, "int main() {", *(f"make{number}();" for number in range(count)), "}"])


class Rust(Generator):
    NESTED = 15

    def keys(self) -> list[Kind]:
        numbers = [("u8", 0, 255), ("i16", -(2**15), 2**15 - 1), ("u32", 0, 2**32 - 1), ("i64", -(2**63) + 1, 2**63 - 1)]
        kinds = [Kind(name, lambda name=name, low=low, high=high: f"{self.number(low, high)}{name}") for name, low, high in numbers]
        return [*kinds, Kind("String", lambda: f"String::from({self.word()})"), Kind("&'static str", self.word)]

    def leaves(self) -> list[Kind]:
        return [
            *self.keys(),
            Kind("bool", lambda: self.random.choice(["true", "false"])),
            Kind("f64", lambda: f"{self.number(-99, 99)}.5"),
            Kind("i128", lambda: f"{self.number(-(2**100), 2**100)}"),
            *(Kind(f"{name}<str>", lambda name=name: f"{name}::<str>::from({self.word()})") for name in ("Box", "Arc")),
            Kind("Duration", lambda: f"Duration::from_micros({self.number(0, 10**10)})"),
            *(Kind(f"{name}<{of}>", lambda name=name: f"{name}::new(7)") for name, of in [("Cell", "u32"), ("Box", "u32"), ("Arc", "i64"), ("Rc", "u8")]),
        ]

    def nested(self, depth: int, which: int) -> Kind:
        inner, other, key = self.kind(depth - 1), self.kind(self.random.randrange(depth)), self.random.choice(self.keys())

        def listed(name: str, form: str, make: Callable[[], str]) -> Kind:
            return Kind(name, lambda: form.replace("@", f"vec![{self.several(make, depth)}]"))

        def one_of(name: str, *forms: str) -> Kind:
            return Kind(name, lambda: self.random.choice(forms).replace("@", inner.make()).replace("#", other.make()))

        a, b = inner.name, other.name
        return [
            listed(f"Vec<{a}>", "@", inner.make),
            listed(f"&'static [{a}]", "&*Vec::leak(@)", inner.make),
            listed(f"Box<[{a}]>", "@.into_boxed_slice()", inner.make),
            listed(f"VecDeque<{a}>", "shifted(@)", inner.make),
            *(listed(f"{name}Map<{key.name}, {a}>", f"{name}Map::from_iter(@)", lambda: f"({key.make()}, {inner.make()})") for name in ("Hash", "BTree")),
            *(listed(f"{name}Set<{key.name}>", f"{name}Set::from_iter(@)", key.make) for name in ("Hash", "BTree")),
            one_of(f"({a}, {b})", "(@, #)"),
            one_of(f"Record<{a}, {b}>", "Record { a: @, b: # }"),
            one_of(f"RefCell<{a}>", "RefCell::new(@)"),
            one_of(f"Option<{a}>", "None", "Some(@)", "Some(@)"),
            one_of(f"Option<Option<{a}>>", "None", "Some(None)", "Some(Some(@))"),
            one_of(f"Result<{a}, {b}>", "Ok(@)", "Err(#)"),
            one_of(f"Order<{a}, {b}>", "Order::Stop", "Order::Both(@, #)", "Order::Set { key: # }"),
        ][which]

    def source(self, count: int) -> str:
        lines = [(PROGRAMS / "containers/show.rs").read_text()]
        for number, kind in enumerate(self.kinds(count)):
            lines += [f'#[no_mangle] #[inline(never)] fn take{number}(it: &{kind.name}) {{ println!("{number} {{}}", it.show()); }}']
            lines += [f"#[inline(never)] fn make{number}() {{ let it: {kind.name} = {kind.make()}; let take: fn(&_) = take{number}; unsafe {{ std::ptr::read_volatile(&take)(&it) }} }}"]
        return "\n".join([*lines, "fn main() {", *(f"make{number}();" for number in range(count)), "}"])
