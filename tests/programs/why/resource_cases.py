"""Failures on descriptors, limits and mappings."""

import fcntl
import os
import resource
import socket
import struct
import termios
from mmap import MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE

from case import NO_EXEC, become_nobody, bytes_in, call, case, expect, limit, make, mount, setting

FIXED, LOCKED, NO_REPLACE = 0x10, 0x2000, 0x100000
PLAIN = MAP_PRIVATE | MAP_ANONYMOUS
WRITABLE = PROT_READ | PROT_WRITE
GIB = 1 << 30


def map_memory(
    length: int, protection: int = WRITABLE, flags: int = PLAIN, file: int = -1, at: int = 0, offset: int = 0
) -> int:
    return call("mmap", at, length, protection, flags, file, offset)


def opened(flags: int, path: str = "a") -> int:
    """At number 20."""
    expect(path=os.path.abspath(path), descriptor=20)
    return os.dup2(os.open(make(path, content=b"text"), flags), 20)


def use_up_descriptors() -> None:
    limit(resource.RLIMIT_NOFILE, 12)
    while os.dup(0) < 11:
        pass


@case("too_many_descriptors", "EMFILE", value=13, limit=12)
def descriptors() -> None:
    use_up_descriptors()
    os.pipe()


@case("descriptor_above_limit", "EBADF", value=500, limit=100)
def high_descriptor() -> None:
    limit(resource.RLIMIT_NOFILE, 100)
    os.dup2(0, 500)


@case("descriptor_above_limit", "EINVAL", value=100, limit=100)
def high_lowest_descriptor() -> None:
    limit(resource.RLIMIT_NOFILE, 100)
    fcntl.fcntl(0, fcntl.F_DUPFD, 100)


@case("not_open", "EBADF", descriptor=20)
def closed() -> None:
    os.close(os.dup2(0, 20))
    os.close(20)


@case("not_open", "EBADF", descriptor=99)
def closed_directory() -> None:
    os.stat("a", dir_fd=99)


@case("only_located", "EBADF")
def located() -> None:
    os.read(opened(os.O_PATH), 1)


@case("not_open_for_reading", "EBADF")
def read_write_only() -> None:
    os.read(opened(os.O_WRONLY), 1)


@case("not_open_for_writing", "EBADF")
def write_read_only() -> None:
    os.write(opened(os.O_RDONLY), b"x")


@case("not_a_socket", "ENOTSOCK", type="regular file")
def file_as_socket() -> None:
    socket.socket(fileno=os.open(make("a"), os.O_RDONLY))


@case("not_a_terminal", "ENOTTY", type="pipe")
def pipe_as_terminal() -> None:
    fcntl.ioctl(os.pipe()[0], termios.TCGETS, bytes(64))


@case("cannot_seek", "ESPIPE", type="pipe")
def seek_pipe() -> None:
    os.lseek(os.pipe()[0], 1, os.SEEK_SET)


@case("no_reader", "EPIPE", type="pipe")
def broken_pipe() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    os.write(writer, b"x")


@case("would_block", "EAGAIN")
def empty_pipe() -> None:
    os.read(os.pipe2(os.O_NONBLOCK)[0], 1)


@case("no_space", "ENOSPC")
def full_disk() -> None:
    mount("m", options="size=4k")
    expect(path=os.path.abspath("m/a"))
    os.pwrite(os.open(make("m/a", content=bytes(4096)), os.O_WRONLY), b"x", 4096)


@case("file_size_limit", "EFBIG", value=1003, limit=1000)
def file_size() -> None:
    limit(resource.RLIMIT_FSIZE, 1000)
    os.write(os.open(make("a", content=bytes(1000)), os.O_WRONLY | os.O_APPEND), b"xyz")


@case("file_size_limit", "EFBIG", path="a", value=5000, limit=1000)
def truncated_size() -> None:
    limit(resource.RLIMIT_FSIZE, 1000)
    os.truncate(make("a"), 5000)


@case("too_many_processes", "EAGAIN", value=2, limit=1)
def processes() -> None:
    user = 1_000_000 + os.getpid()
    expect(uid=user)
    os.setuid(user)
    limit(resource.RLIMIT_NPROC, 1)
    os.fork()


@case("soft_limit_above_hard", "EINVAL", resource="RLIMIT_NOFILE", value=20, limit=10)
def soft_above_hard() -> None:
    call("setrlimit", resource.RLIMIT_NOFILE, struct.pack("QQ", 20, 10))


@case("raises_hard_limit", "EPERM", value=200, limit=100)
def higher_hard_limit() -> None:
    limit(resource.RLIMIT_NOFILE, 100)
    become_nobody()
    call("setrlimit", resource.RLIMIT_NOFILE, struct.pack("QQ", 200, 200))


@case("zero_length", "EINVAL", value=0)
def map_nothing() -> None:
    map_memory(0)


@case("not_page_aligned", "EINVAL", argument="offset", value=100, limit=4096)
def odd_offset() -> None:
    map_memory(4096, offset=100)


@case("not_page_aligned", "EINVAL", argument="addr", value=GIB + 1)
def odd_address() -> None:
    call("munmap", GIB + 1, 4096)


@case("no_mapping_type", "EINVAL")
def neither_type() -> None:
    map_memory(4096, flags=MAP_ANONYMOUS)


@case("range_is_mapped", "EEXIST", length=4096)
def taken_range() -> None:
    map_memory(4096, flags=PLAIN | NO_REPLACE, at=map_memory(4096))


@case("address_too_low", "EPERM", value=0)
def page_zero() -> None:
    expect(limit=setting("vm/mmap_min_addr"))
    become_nobody()
    map_memory(4096, flags=PLAIN | FIXED)


@case("shared_write_of_read_only", "EACCES")
def shared_write() -> None:
    map_memory(4096, WRITABLE, MAP_SHARED, opened(os.O_RDONLY))


@case("not_open_for_reading", "EACCES")
def map_write_only() -> None:
    map_memory(4096, WRITABLE, MAP_SHARED, opened(os.O_WRONLY))


@case("noexec_mount", "EPERM")
def map_code() -> None:
    mount("m", NO_EXEC)
    map_memory(4096, PROT_EXEC, MAP_PRIVATE, opened(os.O_RDONLY, "m/a"))


@case("cannot_be_mapped", "ENODEV", type="pipe")
def map_pipe() -> None:
    map_memory(4096, PROT_READ, MAP_PRIVATE, os.pipe()[0])


@case("more_than_address_space", "ENOMEM", value=1 << 60)
def beyond_addresses() -> None:
    map_memory(1 << 60)


@case("address_space_limit", "ENOMEM", limit=GIB)
def address_space() -> None:
    limit(resource.RLIMIT_AS, GIB)
    expect(value_near=bytes_in("/proc/self/status", "VmSize") + 2 * GIB)
    map_memory(2 * GIB)


@case("data_limit", "ENOMEM", limit=GIB)
def data() -> None:
    limit(resource.RLIMIT_DATA, GIB)
    expect(value_near=bytes_in("/proc/self/status", "VmData") + 2 * GIB)
    map_memory(2 * GIB)


@case("locked_memory_limit", "ENOMEM", value=5 * 4096, limit=4 * 4096)
def lock() -> None:
    limit(resource.RLIMIT_MEMLOCK, 4 * 4096)
    become_nobody()
    call("mlock", map_memory(4096), 4096)
    call("mlock", map_memory(4 * 4096), 4 * 4096)


@case("locked_memory_limit", "EAGAIN", value=8192, limit=4096)
def map_locked() -> None:
    limit(resource.RLIMIT_MEMLOCK, 4096)
    become_nobody()
    map_memory(8192, flags=PLAIN | LOCKED)


# Two things are wrong.


@case("too_many_descriptors", "EMFILE")
def descriptors_before_path() -> None:
    use_up_descriptors()
    os.open("none", os.O_RDONLY)


@case("descriptor_above_limit", "EBADF", value=500)
def new_descriptor_before_old() -> None:
    limit(resource.RLIMIT_NOFILE, 100)
    os.dup2(99, 500)


@case("above_nr_open", "EPERM", value=1 << 40)
def nr_open_before_privilege() -> None:
    expect(limit=setting("fs/nr_open"))
    become_nobody()
    call("setrlimit", resource.RLIMIT_NOFILE, struct.pack("QQ", 100, 1 << 40))


@case("not_page_aligned", "EINVAL", argument="offset")
def offset_before_length() -> None:
    map_memory(0, offset=100)


@case("zero_length", "EINVAL")
def length_before_type() -> None:
    map_memory(0, flags=MAP_ANONYMOUS)


@case("not_page_aligned", "EINVAL", argument="addr")
def address_before_type() -> None:
    map_memory(4096, flags=MAP_ANONYMOUS | FIXED, at=GIB + 1)


@case("address_too_low", "EPERM")
def address_before_mount() -> None:
    mount("m", NO_EXEC)
    file = os.open(make("m/a"), os.O_RDONLY)
    become_nobody()
    map_memory(4096, PROT_EXEC, MAP_PRIVATE | FIXED, file)


@case("address_space_limit", "ENOMEM", limit=2 * GIB)
def address_space_before_data() -> None:
    limit(resource.RLIMIT_DATA, GIB)
    limit(resource.RLIMIT_AS, 2 * GIB)
    map_memory(3 * GIB)
