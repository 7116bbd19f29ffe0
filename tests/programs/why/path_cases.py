"""Failures on paths."""

import fcntl
import os
import socket
import stat
import struct

from case import NO_DEVICES, NO_LINKS, NOBODY, READ_ONLY, become_nobody, call, case, expect, make, mount, remount

IMMUTABLE, APPEND_ONLY = 0x10, 0x20
NEW_USER = 0x10000000


def set_flag(path: str, flag: int) -> None:
    fcntl.ioctl(os.open(path, os.O_RDONLY), 0x40086602, struct.pack("l", flag))


def set_acl(path: str, named: tuple[int, int, int], mask: int) -> None:
    """`named` is a tag (2 for a user, 8 for a group), its bits and its id. Others may do everything."""
    entries = sorted([(1, 7, 0), named, (4, 0, 0), (16, mask, 0), (32, 7, 0)])
    packed = b"".join(struct.pack("HHI", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", struct.pack("I", 2) + packed)


def read(path: str, flags: int = 0) -> None:
    os.open(path, os.O_RDONLY | flags)


def write(path: str, flags: int = 0) -> None:
    os.open(path, os.O_WRONLY | flags)


@case("missing", "ENOENT", path="a/b")
def missing_last() -> None:
    make("a/", 0o755)
    expect(directory=os.getcwd())
    read("a/b")


@case("missing", "ENOENT", path="a/b")
def missing_in_the_middle() -> None:
    make("a/", 0o755)
    os.stat("a/b/c/d")


@case("missing", "ENOENT", path="b/c")
def missing_below_a_descriptor() -> None:
    make("a/b/", 0o755)
    expect(directory=os.path.abspath("a"))
    os.open("b/c/d", os.O_RDONLY, dir_fd=os.open("a", os.O_RDONLY))


@case("missing", "ENOENT", path="link/b")
def missing_behind_a_link() -> None:
    os.symlink(make("a/", 0o755), "link")
    read("link/b/c")


@case("missing", "ENOENT")
def missing_in_a_long_path() -> None:
    path = make("/".join(["d" * 100] * 12) + "/", 0o755)
    expect(path=f"{path}/a")
    read(f"{path}/a/b")


@case("missing", "ENOENT", path="/proc/sys/kernel/none")
def missing_in_own_proc() -> None:
    read("/proc/sys/kernel/none")


@case("missing", "ENOENT", path="/etc/passwd")
def missing_in_a_chroot() -> None:
    make("etc/", 0o755)
    os.chroot(".")
    read("/etc/passwd")


@case("missing", "ENOENT", path="/../../etc")
def missing_above_a_chroot() -> None:
    os.chroot(".")
    read("/../../etc/none")


@case("dangling_link", "ENOENT", path="/link", target="/etc/passwd")
def link_out_of_a_chroot() -> None:
    os.symlink("/etc/passwd", "link")
    os.chroot(".")
    read("/link")


@case("dangling_link", "ENOENT", path="link", target="a/b")
def dangling() -> None:
    os.symlink("a/b", "link")
    read("link/c")


@case("missing", "ENOENT", path="a\r")
def name_from_a_crlf_file() -> None:
    read("a\r")


@case("no_read_permission", "EACCES", path="a")
def unreadable_behind_a_link() -> None:
    os.symlink(make("a", 0o600), "link")
    become_nobody()
    read("link")


@case("empty_path", "ENOENT")
def empty() -> None:
    read("")


@case("directory_removed", "ENOENT")
def removed_directory() -> None:
    os.chdir(make("a/", 0o755))
    expect(path=os.getcwd())
    os.rmdir("../a")
    write("b", os.O_CREAT)


@case("not_a_directory", "ENOTDIR", path="a", type="regular file")
def file_as_directory() -> None:
    read(make("a") + "/b/c")


@case("not_a_directory", "ENOTDIR", path="a")
def chdir_to_file() -> None:
    os.chdir(make("a"))


@case("is_a_directory", "EISDIR", path="a")
def directory_as_file() -> None:
    write(make("a/"))


@case("is_a_directory", "EISDIR", path="a")
def unlink_directory() -> None:
    os.unlink(make("a/"))


@case("not_a_link", "EINVAL", path="a")
def read_plain_as_link() -> None:
    os.readlink(make("a"))


@case("not_a_name", "EINVAL", path="a/.")
def remove_dot() -> None:
    os.rmdir(make("a/") + "/.")


@case("trailing_slash", "EISDIR", path="a/")
def create_with_slash() -> None:
    write("a/", os.O_CREAT)


@case("exists", "EEXIST", path="a", type="symbolic link")
def exclusive() -> None:
    os.symlink("nowhere", "a")
    write("a", os.O_CREAT | os.O_EXCL)


@case("exists", "EEXIST", path="b")
def rename_without_replacing() -> None:
    call("renameat2", -100, make("a"), -100, make("b"), 1)


@case("not_empty", "ENOTEMPTY", path="a")
def full_directory() -> None:
    make("a/b/")
    os.rmdir("a")


@case("moves_into_itself", "EINVAL", path="a/b")
def into_itself() -> None:
    os.rename(make("a/"), "a/b")


@case("path_too_long", "ENAMETOOLONG", value=4096, limit=4095)
def long_path() -> None:
    read("a/" * 2048)


@case("name_too_long", "ENAMETOOLONG", path="n" * 300, value=300, limit=255)
def long_name() -> None:
    read("n" * 300 + "/b")


@case("link_loop", "ELOOP", path="a", value=41, limit=40)
def loop() -> None:
    os.symlink("b", "a")
    os.symlink("a", "b")
    read("a/c")


@case("too_many_links", "ELOOP", path="0", value=41, limit=40)
def chain() -> None:
    for number in range(41):
        os.symlink(str(number + 1), str(number))
    make("41")
    read("0")


@case("link_not_followed", "ELOOP", path="link")
def no_follow() -> None:
    os.symlink(make("a"), "link")
    read("link", os.O_NOFOLLOW)


@case("mount_follows_no_links", "ELOOP", path="m/link")
def mount_without_links() -> None:
    expect(mount=mount("m", NO_LINKS))
    os.symlink(".", "m/link")
    read("m/link")


@case("no_search_permission", "EACCES", path="a/b", mode="0750", uid=NOBODY, owner=0)
def search() -> None:
    make("a/", 0o755)
    make("a/b/", 0o750)
    become_nobody()
    read("a/b/c")


@case("no_search_permission", "EACCES", path="a", **{"class": "owner"})
def search_by_owner() -> None:
    make("a/", 0o677, owner=NOBODY)
    become_nobody()
    os.chdir("a")


@case("no_read_permission", "EACCES", path="a", **{"class": "group"})
def read_by_group() -> None:
    make("a", 0o604, owner=77)
    become_nobody(groups=(5, 77))
    read("a")


@case("no_write_permission", "EACCES", path="a", **{"class": "others"})
def write_by_others() -> None:
    make("a", 0o664)
    become_nobody()
    write("a")


@case("no_read_permission", "EACCES", path="a", uid=NOBODY)
def access_by_real_user() -> None:
    make("a", 0o600)
    os.setresuid(NOBODY, 0, 0)
    assert not os.access("a", os.R_OK)
    raise OSError(13, "access")


@case("no_read_permission", "EACCES", path="a")
def root_of_a_user_namespace() -> None:
    make("a", 0o600, owner=77)
    call("unshare", NEW_USER)
    read("a")


@case("directory_not_writable", "EACCES", path="a")
def create_in_foreign_directory() -> None:
    make("a/", 0o755)
    become_nobody()
    write("a/b", os.O_CREAT)


@case("acl_entry", "EACCES", path="a", entry=f"user:{NOBODY}:r--", wanted="-w-")
def acl_for_user() -> None:
    set_acl(make("a"), (2, 4, NOBODY), mask=7)
    become_nobody()
    write("a")


@case("acl_entry", "EACCES", path="a", entry="group:77:---")
def acl_for_group() -> None:
    set_acl(make("a/"), (8, 0, 77), mask=7)
    become_nobody(groups=(77,))
    read("a/b")


@case("acl_mask", "EACCES", path="a", mask="r--")
def acl_with_mask() -> None:
    set_acl(make("a"), (2, 6, NOBODY), mask=4)
    become_nobody()
    write("a")


@case("no_read_permission", "EACCES", path="a/b")
def acl_that_lets_through() -> None:
    set_acl(make("a/"), (2, 1, NOBODY), mask=1)
    os.chmod("a", 0o710)
    make("a/b", 0o600)
    become_nobody()
    read("a/b")


@case("sticky_directory", "EPERM", path="a/b", directory="a")
def sticky() -> None:
    make("a/", 0o1777)
    make("a/b", 0o666)
    become_nobody()
    os.unlink("a/b")


@case("not_owner", "EPERM", path="a", owner=0, uid=NOBODY)
def chmod_foreign() -> None:
    make("a", 0o666)
    become_nobody()
    os.chmod("a", 0o600)


@case("missing_capability", "EPERM", capability=["CAP_CHOWN"])
def give_away() -> None:
    make("a", owner=NOBODY)
    become_nobody()
    os.chown("a", 0, -1)


@case("not_in_group", "EPERM", path="a", group=77)
def give_to_group() -> None:
    make("a", owner=NOBODY)
    become_nobody()
    os.chown("a", -1, 77)


@case("immutable", "EPERM", path="a")
def immutable() -> None:
    set_flag(make("a"), IMMUTABLE)
    write("a")


@case("append_only", "EPERM", path="a")
def append_only() -> None:
    set_flag(make("a"), APPEND_ONLY)
    write("a", os.O_TRUNC)


@case("read_only_mount", "EROFS", path="m")
def read_only() -> None:
    expect(mount=mount("m", READ_ONLY))
    os.mkdir("m/a")


@case("read_only_mount", "EROFS", path="m/a")
def read_only_bind() -> None:
    mount("m")
    make("m/a")
    remount("m", READ_ONLY)
    write("m/a")


@case("nodev_mount", "EACCES", path="m/null")
def no_devices() -> None:
    mount("m", NO_DEVICES)
    os.mknod("m/null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    read("m/null")


@case("mount_point", "EBUSY", path="m")
def remove_mount_point() -> None:
    mount("m")
    os.rmdir("m")


@case("different_mounts", "EXDEV")
def across_mounts() -> None:
    expect(mount=mount("m"))
    os.rename(make("a"), "m/a")


@case("no_inodes", "ENOSPC", path="m", value=3, limit=2)
def inodes() -> None:
    mount("m", options="nr_inodes=2")
    make("m/a")
    make("m/b")


@case("opens_socket", "ENXIO", path="a")
def open_socket() -> None:
    socket.socket(socket.AF_UNIX).bind("a")
    read("a")


@case("fifo_without_reader", "ENXIO", path="a")
def lonely_fifo() -> None:
    os.mkfifo("a")
    write("a", os.O_NONBLOCK)


@case("no_device", "ENXIO", path="/dev/tty")
def no_terminal() -> None:
    os.setsid()
    read("/dev/tty")


@case("bad_address", "EFAULT", address="0x8")
def wild_path() -> None:
    call("open", 8, 0)


# Two things are wrong.


@case("no_search_permission", "EACCES", path="a")
def first_of_two_closed_directories() -> None:
    make("a/", 0o700)
    make("a/b/", 0o700)
    become_nobody()
    read("a/b/c")


@case("no_search_permission", "EACCES", path="a")
def closed_directory_before_missing_file() -> None:
    make("a/", 0o700)
    become_nobody()
    read("a/none")


@case("no_search_permission", "EACCES", path="a")
def search_before_write() -> None:
    make("a/", 0o744)
    become_nobody()
    os.mkdir("a/b")


@case("nodev_mount", "EACCES", path="m/null")
def nodev_before_mode() -> None:
    mount("m", NO_DEVICES)
    os.mknod("m/null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    become_nobody()
    read("m/null")


@case("exists", "EEXIST", path="m/a")
def existence_before_read_only() -> None:
    mount("m")
    make("m/a/")
    remount("m", READ_ONLY)
    os.mkdir("m/a")


@case("read_only_mount", "EROFS", path="m")
def read_only_before_existence() -> None:
    mount("m", READ_ONLY)
    os.unlink("m/none")


@case("sticky_directory", "EPERM", path="a/b")
def sticky_before_immutable() -> None:
    make("a/", 0o1777)
    set_flag(make("a/b"), IMMUTABLE)
    become_nobody()
    os.unlink("a/b")


@case("append_only", "EPERM", path="a")
def append_only_directory_before_sticky() -> None:
    make("a/", 0o1777)
    make("a/b")
    set_flag("a", APPEND_ONLY)
    become_nobody()
    os.unlink("a/b")


@case("immutable", "EPERM", path="a")
def immutable_before_owner() -> None:
    set_flag(make("a"), IMMUTABLE)
    become_nobody()
    os.chmod("a", 0o600)


@case("missing", "ENOENT", path="b")
def new_directory_before_old_name() -> None:
    os.rename("a", "b/c")


@case("missing", "ENOENT", path="a")
def old_name_before_new_directory_for_a_link() -> None:
    os.link("a", "b/c")


@case("directory_not_writable", "EACCES", path="a")
def old_directory_before_new() -> None:
    make("a/", 0o755)
    make("a/file")
    make("b/", 0o755)
    become_nobody()
    os.rename("a/file", "b/file")


@case("immutable", "EPERM", path="a")
def immutable_directory_before_capability() -> None:
    set_flag(make("a/", 0o777), IMMUTABLE)
    become_nobody()
    os.mknod("a/null", stat.S_IFCHR, os.makedev(1, 3))
