"""Failures of execve."""

import os
import resource
import struct
import subprocess
from pathlib import Path

from case import NO_EXEC, become_nobody, case, expect, limit, make, mount

LOADER = b"/lib64/ld-linux-x86-64.so.2"
CAT = Path("/bin/cat").read_bytes()


def execute(path: str, *arguments: str) -> None:
    os.execve(path, [path, *arguments], {})


def execute_new(content: bytes, mode: int = 0o755) -> None:
    execute(make("./a", mode, content))


def with_loader(path: bytes) -> bytes:
    return CAT.replace(LOADER, path.ljust(len(LOADER), b"\0"), 1)


def with_half_word(offset: int, value: int) -> bytes:
    return CAT[:offset] + struct.pack("H", value) + CAT[offset + 2 :]


@case("missing", "ENOENT", path="./a")
def no_program() -> None:
    execute("./a")


@case("no_execute_bit", "EACCES", path="./a", mode="0644")
def no_x_at_all() -> None:
    execute_new(CAT, 0o644)


@case("no_execute_permission", "EACCES", path="./a")
def no_x_for_others() -> None:
    make("a", 0o754, CAT)
    become_nobody()
    execute("./a")


@case("not_a_regular_file", "EACCES", path="a", type="directory")
def execute_directory() -> None:
    execute(make("a/", 0o755))


@case("not_a_regular_file", "EACCES", path="a", type="pipe")
def execute_fifo() -> None:
    os.mkfifo("a", 0o755)
    execute("a")


@case("noexec_mount", "EACCES", path="m/a")
def no_exec() -> None:
    expect(mount=mount("m", NO_EXEC))
    execute(make("m/a", 0o755, CAT))


@case("missing_interpreter", "ENOENT", path="/none/sh", program="./a")
def no_interpreter() -> None:
    execute_new(b"#! /none/sh -e\n")


@case("missing_interpreter", "ENOENT", path="/none", program="b")
def no_second_interpreter() -> None:
    make("b", 0o755, b"#!/none\n")
    execute_new(b"#!b\n")


@case("unusable_interpreter", "EACCES", path="/etc/passwd")
def bad_interpreter() -> None:
    execute_new(b"#!/etc/passwd\n")


@case("script_has_crlf", "ENOENT", path="./a", interpreter="/bin/sh\r")
def crlf() -> None:
    execute_new(b"#!/bin/sh\r\necho\r\n")


@case("script_has_bom", "ENOEXEC", path="./a")
def bom() -> None:
    execute_new(b"\xef\xbb\xbf#!/bin/sh\n")


@case("no_interpreter_named", "ENOEXEC", path="./a")
def blank_first_line() -> None:
    execute_new(b"#! \n")


@case("first_line_too_long", "ENOEXEC", value=302, limit=255)
def long_first_line() -> None:
    execute_new(b"#!" + b"/" * 294 + b"bin/sh\n")


@case("too_many_interpreters", "ELOOP", value=6, limit=5)
def own_interpreter() -> None:
    execute_new(b"#!./a\n")


@case("unknown_format", "ENOEXEC", path="./a")
def no_first_line() -> None:
    execute_new(b"echo hello\n")


@case("empty_program", "ENOEXEC", path="./a")
def nothing_in_it() -> None:
    execute_new(b"")


@case("missing_loader", "ENOENT", path="/lib/ld-none.so.1", program="./a")
def no_loader() -> None:
    execute_new(with_loader(b"/lib/ld-none.so.1"))


@case("missing_loader", "ENOENT", path=LOADER.decode())
def no_loader_in_a_chroot() -> None:
    os.chroot(".")
    execute_new(CAT)


@case("unusable_loader", "ELIBBAD", path="b")
def bad_loader() -> None:
    make("b", 0o755, b"text" * 100)
    execute_new(with_loader(b"b"))


@case("not_linked", "ENOEXEC", elf_type=1)
def object_file() -> None:
    execute_new(with_half_word(16, 1))


@case("other_machine", "ENOEXEC", machine=75)
def for_a_vax() -> None:
    execute_new(with_half_word(18, 75))


@case("damaged_program", "ENOEXEC", path="./a")
def cut_program() -> None:
    execute_new(CAT[:100])


@case("program_is_being_written", "ETXTBSY", path="a")
def still_open() -> None:
    os.open(make("a", 0o755, CAT), os.O_WRONLY)
    execute("a")


@case("program_is_running", "ETXTBSY", path="./a")
def overwrite_running() -> None:
    running = subprocess.Popen([make("./a", 0o755, CAT)], stdin=subprocess.PIPE)
    assert running.pid > 0
    os.open("./a", os.O_WRONLY | os.O_CLOEXEC)


@case("argument_too_long", "E2BIG", value=200_001, limit=131_072)
def huge_argument() -> None:
    execute("/bin/true", "x" * 200_000)


@case("arguments_too_long", "E2BIG", value=300 * (1000 + 8) + 10 + 8 + 10, limit=1 << 18)
def many_arguments() -> None:
    limit(resource.RLIMIT_STACK, 1 << 20)
    execute("/bin/true", *["x" * 999] * 300)


# Two things are wrong.


@case("noexec_mount", "EACCES", path="m/a")
def mount_before_mode() -> None:
    mount("m", NO_EXEC)
    execute(make("m/a", 0o644, CAT))


@case("no_execute_bit", "EACCES", path="./a")
def script_before_interpreter() -> None:
    execute_new(b"#!/etc/passwd\n", 0o644)


@case("not_linked", "ENOEXEC")
def type_before_machine() -> None:
    execute_new(CAT[:16] + struct.pack("HH", 1, 75) + CAT[20:])


@case("arguments_too_long", "E2BIG")
def later_arguments_first() -> None:
    limit(resource.RLIMIT_STACK, 1 << 20)
    execute("/bin/true", "x" * 200_000, *["x" * 999] * 300)


@case("argument_too_long", "E2BIG")
def last_argument_first() -> None:
    limit(resource.RLIMIT_STACK, 1 << 20)
    execute("/bin/true", *["x" * 999] * 300, "x" * 200_000)
