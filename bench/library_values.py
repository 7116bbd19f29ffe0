"""The cost of reading a C++ program's containers."""

from target import Load, Workshop, need, require


def build(shop: Workshop) -> str:
    return shop.build("containers", "-std=c++20", source="containers.cpp", compiler="g++")


def build_in_order(shop: Workshop) -> str:
    return shop.build("containers-in-order", "-std=c++20", "-DIN_ORDER", source="containers.cpp", compiler="g++")


def untraced_in_order(shop: Workshop, load: Load) -> float:
    return shop.measure(load.command(build_in_order(shop)))[0]


def untraced(shop: Workshop, load: Load) -> float:
    return shop.measure(load.command(build(shop)))[0]


def gdb_dprintf(shop: Workshop, load: Load) -> float:
    """It cannot call the inlined size(), so it prints the difference of two members."""
    need("gdb")
    script = ["-ex", 'dprintf serve,"size %ld\\n", shop.sizes._M_impl._M_finish - shop.sizes._M_impl._M_start', "-ex", "run"]
    cost, output = shop.measure(["gdb", "-nx", "-batch", *script, "--args", *load.command(build(shop))])
    require(output.count("size 8") == load.calls, "it did not print each call")
    return cost
