"""Makes a C program print its own variables, at places chosen by chance. Clang's syntax tree tells what is in scope."""

import json
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .programs import need

Node = dict[str, Any]

SHOW = "weft_show"  # in tests/programs/values/show.c
CASTS = {"d": "double", "l": "long long", "u": "unsigned long long"}
MOST_VALUES_AT_A_PLACE = 4


@dataclass(frozen=True)
class Place:
    """A line of its own, on which the program prints these expressions."""

    line: int
    kinds: dict[str, str]  # by expression: a key of CASTS
    globals: list[str]  # those of them that are not the function's own


def kind_of(node: Node) -> str | None:
    words = set(node["type"].get("desugaredQualType", node["type"]["qualType"]).split()) - {"const"}
    if words in ({"float"}, {"double"}):
        return "d"
    if not words <= {"char", "short", "int", "long", "signed", "unsigned"}:
        return None
    return "u" if "unsigned" in words else "l"


def assigned_name(statement: Node) -> str | None:
    if statement.get("kind") != "BinaryOperator" or statement["opcode"] != "=":
        return None
    name: str | None = statement["inner"][0].get("referencedDecl", {}).get("name")
    return name


def places_in(
    node: Node, kinds: dict[str, str | None], known_at_start: set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The offset of each statement, with the numbers that are sure to have a value there."""
    kinds, known = dict(kinds), set(known_at_start)
    for child in node.get("inner", []):
        # A statement that a macro makes has no offset of its own, and a jump to a label may skip an assignment.
        offset = child.get("range", {}).get("begin", {}).get("offset")
        if child.get("kind") in ("CaseStmt", "DefaultStmt", "LabelStmt"):
            known &= known_at_start
        if node["kind"] == "CompoundStmt" and offset is not None and child["kind"] != "DeclStmt":
            yield offset, {name: kind for name in sorted(known) if (kind := kinds.get(name))}
        yield from places_in(child, kinds, known)
        for declared in child.get("inner", []) if child.get("kind") == "DeclStmt" else [child]:
            if declared.get("kind") in ("VarDecl", "ParmVarDecl") and "name" in declared:
                kinds[declared["name"]] = kind_of(declared)
                known.discard(declared["name"])
                if "init" in declared or declared["kind"] == "ParmVarDecl":
                    known.add(declared["name"])
        is_sure_to_run = node["kind"] == "CompoundStmt" or (node["kind"] == "ForStmt" and child is node["inner"][0])
        if is_sure_to_run and (name := assigned_name(child)):
            known.add(name)


def add_printouts(source: Path, output: Path, flags: Sequence[str], seed: int, share: float) -> list[Place]:
    """Puts a call of SHOW before that share of the statements. Its first argument is the place's index."""
    command = [need("clang"), "-w", "-fsyntax-only", "-Xclang", "-ast-dump=json", *flags, str(source)]
    tree = json.loads(subprocess.check_output(command))
    own = [node for node in tree["inner"] if "offset" in node["loc"] and "includedFrom" not in node["loc"]]
    candidates: list[tuple[int, dict[str, str]]] = []
    shared: dict[str, str | None] = {}
    for node in own:
        if node["kind"] == "VarDecl" and "init" in node:
            shared[node["name"]] = kind_of(node)
        if node["kind"] == "FunctionDecl":
            # With all the globals, few of the chosen values would be locals.
            some = sorted(shared)[len(candidates) % 7 :: 7]
            candidates += places_in(node, shared, set(some))
    chance = random.Random(seed)
    text = source.read_bytes()
    result = f"void {SHOW}(int, const char*, ...);\n".encode()
    places: list[Place] = []
    copied = 0
    for offset, kinds in sorted(candidates, key=lambda candidate: candidate[0]):
        if not kinds or chance.random() > share:
            continue
        chosen = {name: kinds[name] for name in chance.sample(list(kinds), min(len(kinds), MOST_VALUES_AT_A_PLACE))}
        values = ", ".join(f"({CASTS[kind]}){name}" for name, kind in chosen.items())
        result += text[copied:offset] + f'\n{SHOW}({len(places)}, "{"".join(chosen.values())}", {values});\n'.encode()
        places.append(Place(result.count(b"\n"), chosen, [name for name in chosen if name in shared]))
        copied = offset
    output.write_bytes(result + text[copied:])
    return places


def printouts_in(stdout: str, places: Sequence[Place]) -> list[tuple[int, dict[str, float]]]:
    """Each call's place, and its values by expression."""
    printouts = []
    for index, *numbers in map(str.split, re.findall(r"^shown (.*)$", stdout, re.M)):
        kinds = places[int(index)].kinds.items()
        values = {name: float.fromhex(it) if kind == "d" else int(it) for (name, kind), it in zip(kinds, numbers)}
        printouts.append((int(index), values))
    return printouts
