"""For GDB: breaks at lines, and writes the variables at each hit in the shape that weft's JSON has.

The environment's REQUEST is {"functions": {"FILE:LINE": FUNCTION}, "output": PATH}.
"""

import json
import os

import gdb

request = json.loads(os.environ["REQUEST"])
hits = {}


def plain(value):
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT:
        return {field.name: plain(value[field]) for field in kind.fields()}
    # GDB 13 calls the part of a struct that its last piece leaves out a synthetic pointer.
    if value.is_optimized_out or "synthetic" in str(value):
        return None
    if kind.code == gdb.TYPE_CODE_FLT:
        return float(value)
    if kind.code == gdb.TYPE_CODE_PTR:
        return hex(int(value))
    if kind.code == gdb.TYPE_CODE_ENUM:
        return str(value)
    return int(value)


def read(symbol, frame):
    try:
        return plain(symbol.value(frame))
    except gdb.error:
        return None


def variables(function):
    """GDB may stop in a function that the line calls, where that was inlined; then look further out."""
    frame = gdb.newest_frame()
    block = gdb.block_for_pc(frame.pc())
    found = {}
    while not block.is_static:
        for symbol in block:
            if symbol.is_variable or symbol.is_argument or symbol.addr_class == gdb.SYMBOL_LOC_CONST:
                found.setdefault(symbol.name, symbol)
        if block.function and block.function.name == function:
            return {name: read(symbol, frame) for name, symbol in found.items()}
        if block.function:
            found = {}
        block = block.superblock
    return {}


class Recorder(gdb.Breakpoint):
    def stop(self):
        hits[self.location].append(variables(request["functions"][self.location]))
        return False


for location in request["functions"]:
    recorder = Recorder(location, internal=True)
    # GDB moves on to another line where this one has no code, or only a prologue.
    if all(location.endswith(f":{place.source[1]}") for place in recorder.locations):
        hits[location] = []
    else:
        recorder.delete()
gdb.execute("run")
with open(request["output"], "w") as output:
    json.dump(hits, output)
