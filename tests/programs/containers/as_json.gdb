python
import json, sys
sys.path.insert(0, "/usr/share/gcc/python")
from libstdcxx.v6.printers import register_libstdcxx_printers
try:
    register_libstdcxx_printers(None)
except RuntimeError:
    pass  # the library has brought them

def plain(value):
    printer, kind = gdb.default_visualizer(value), value.type.strip_typedefs()
    if printer is not None and hasattr(printer, "children"):
        parts = [plain(part) for _, part in printer.children()]
        is_map = hasattr(printer, "display_hint") and printer.display_hint() == "map"
        return [parts[place : place + 2] for place in range(0, len(parts), 2)] if is_map else parts
    if printer is not None:
        text = printer.to_string()
        return text.value().string(length=text.length) if text.length else ""
    if kind.code == gdb.TYPE_CODE_STRUCT:
        return {field.name: plain(value[field]) for field in kind.fields() if hasattr(field, "bitpos")}
    if kind.code == gdb.TYPE_CODE_PTR:
        return value.string() if "char" in str(kind.target()) and int(value) else hex(int(value))
    return bool(value) if kind.code == gdb.TYPE_CODE_BOOL else str(value).rpartition("::")[2] if kind.code == gdb.TYPE_CODE_ENUM else int(value)

def show(*expressions):
    print("values", json.dumps({expression: plain(gdb.parse_and_eval(expression)) for expression in expressions}))
end
