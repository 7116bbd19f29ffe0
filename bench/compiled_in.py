"""Probes that are compiled in: written by hand, as the floor, and clang's XRay."""

from target import Load, Workshop, need, require
from tracers import Tracer

_XRAY_BYTES_A_CALL = 16


def by_hand(kind: str) -> Tracer:
    """The target checks its own count."""
    return lambda shop, load: shop.measure(load.command(shop.build(f"hot-{kind}", f"-DWITH_HAND_{kind.upper()}")))[0]


def libunwind(shop: Workshop, load: Load) -> float:
    return shop.measure(load.command(shop.build("hot-libunwind", "-DWITH_LIBUNWIND", "-l:libunwind.so.8")))[0]


def xray(shop: Workshop, load: Load) -> float:
    need("clang-16")
    flags = ["-DWITH_XRAY", "-fxray-instrument", "-fxray-instruction-threshold=1000000", "-fxray-ignore-loops"]
    cost = shop.measure(load.command(shop.build("hot-xray", *flags, "-lstdc++", compiler="clang-16")))[0]
    logs = list(shop.folder.glob("xray-log.*"))
    size = sum(log.stat().st_size for log in logs)
    for log in logs:
        log.unlink()
    require(size >= _XRAY_BYTES_A_CALL * load.hits, "its log is too small to hold each entry and exit")
    return cost
