"""Failures of bind and connect, and netlink's refusals. All stay on loopback, or in a network of their own."""

import os
import select
import socket
import struct

from case import become_nobody, call, case, expect, make

NEW_NETWORK = 0x40000000


def victim_port() -> int:
    """The test listens there, at 127.0.0.1."""
    return int(os.environ["VICTIM_PORT"])


def closed_port() -> int:
    """The test has bound it, and does not listen."""
    expect(address=f"127.0.0.1:{os.environ['CLOSED_PORT']}")
    return int(os.environ["CLOSED_PORT"])


def local() -> socket.socket:
    return socket.socket(socket.AF_UNIX)


def add_link(attributes: bytes) -> None:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    link.setsockopt(270, 11, 1)  # NETLINK_EXT_ACK
    link.send(struct.pack("IHHII", 32 + len(attributes), 16, 0x605, 7, 0) + bytes(16) + attributes)
    raise OSError(-struct.unpack_from("i", link.recvmsg(4096)[0], 16)[0], "netlink")


UNKNOWN_KIND = struct.pack("HHHH4s", 12, 18, 8, 1, b"zzz")


@case("port_in_use", "EADDRINUSE")
def taken_port() -> None:
    address = f"127.0.0.1:{victim_port()}"
    expect(port=victim_port(), bound_to=address, holder=int(os.environ["TEST_PID"]))
    socket.socket().bind(("127.0.0.1", victim_port()))


@case("port_lingers", "EADDRINUSE")
def lingering_port() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        with socket.create_connection(address) as client:
            server.accept()[0].close()
            client.recv(1)
    expect(port=address[1])
    socket.socket().bind(address)


@case("privileged_port", "EACCES", value=80, limit=1024)
def low_port() -> None:
    call("unshare", NEW_NETWORK)
    become_nobody()
    socket.socket().bind(("127.0.0.1", 80))


@case("already_bound", "EINVAL")
def bound_twice() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    server.bind(("127.0.0.1", 0))


@case("address_too_short", "EINVAL", value=8, limit=16)
def short_address() -> None:
    server = socket.socket()
    call("bind", server.fileno(), struct.pack("H6x", socket.AF_INET), 8)


@case("socket_path_too_long", "EINVAL", value=120, limit=110)
def long_address() -> None:
    server = local()
    call("bind", server.fileno(), struct.pack("H", socket.AF_UNIX) + b"a" * 118, 120)


@case("other_family", "EAFNOSUPPORT", family="AF_INET6", protocol="TCP")
def wrong_family() -> None:
    server = socket.socket()
    call("bind", server.fileno(), struct.pack("H26x", socket.AF_INET6), 28)


@case("socket_path_exists", "EADDRINUSE", path="a", type="socket")
def socket_file_left() -> None:
    local().bind("a")
    local().bind("a")


@case("missing", "ENOENT", path="a")
def socket_directory_missing() -> None:
    local().bind("a/b/socket")


@case("no_write_permission", "EACCES", path="a")
def socket_of_another_user() -> None:
    local().bind("a")
    os.chmod("a", 0o755)
    become_nobody()
    local().connect("a")


@case("stale_socket", "ECONNREFUSED", path="a")
def stale() -> None:
    local().bind("a")
    local().connect("a")


@case("not_a_socket_file", "ECONNREFUSED", path="a")
def plain_file() -> None:
    local().connect(make("a"))


@case("other_socket_type", "EPROTOTYPE", path="a")
def datagram_peer() -> None:
    server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    server.bind("a")
    local().connect("a")


@case("no_listener", "ECONNREFUSED")
def refused() -> None:
    socket.socket().connect(("127.0.0.1", closed_port()))


@case("no_listener", "ECONNREFUSED")
def refused_later() -> None:
    client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    client.connect_ex(("127.0.0.1", closed_port()))
    select.select([], [client], [])
    raise OSError(client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), "connect")


@case("listens_elsewhere", "ECONNREFUSED")
def other_address() -> None:
    expect(listeners=[f"127.0.0.1:{victim_port()}"])
    socket.socket().connect(("127.0.0.2", victim_port()))


@case("already_connected", "EISCONN")
def connected_twice() -> None:
    client = socket.create_connection(("127.0.0.1", victim_port()))
    client.connect(("127.0.0.1", victim_port()))


@case("not_connected", "ENOTCONN")
def no_peer() -> None:
    socket.socket().recv(1)


@case("loopback_is_down", "ENETUNREACH", address="127.0.0.1:9")
def loopback_down() -> None:
    call("unshare", NEW_NETWORK)
    socket.socket().connect(("127.0.0.1", 9))


@case("no_route", "ENETUNREACH", address="192.0.2.1:9")
def without_routes() -> None:
    call("unshare", NEW_NETWORK)
    socket.socket().connect(("192.0.2.1", 9))


@case("missing_capability", "EPERM", capability=["CAP_NET_RAW"])
def raw_socket() -> None:
    become_nobody()
    socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)


@case("netlink_refused", "ENOTSUP", reason="Unknown device type", sequence=7, request=16)
def unknown_link() -> None:
    call("unshare", NEW_NETWORK)
    add_link(UNKNOWN_KIND)


@case("netlink_refused", "ERANGE", offset=32)
def short_attribute() -> None:
    call("unshare", NEW_NETWORK)
    add_link(struct.pack("HHB3x", 5, 4, 1))


@case("netlink_silent", "EEXIST", sequence=7)
def link_that_exists() -> None:
    call("unshare", NEW_NETWORK)
    add_link(struct.pack("HH4s", 7, 3, b"lo"))


@case("missing_capability", "EPERM", capability=["CAP_NET_ADMIN"])
def link_without_privilege() -> None:
    call("unshare", NEW_NETWORK)
    become_nobody()
    add_link(UNKNOWN_KIND)


# Two things are wrong.


@case("not_local_address", "EADDRNOTAVAIL", address="192.0.2.1:80")
def address_before_port() -> None:
    become_nobody()
    socket.socket().bind(("192.0.2.1", 80))


@case("address_too_short", "EINVAL")
def length_before_binding() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    call("bind", server.fileno(), struct.pack("H6x", socket.AF_INET), 8)
