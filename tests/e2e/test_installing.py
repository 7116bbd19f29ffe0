"""The installed program, its man pages and completion, and the Debian package."""

import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import AS_NOBODY, ROOT, WEFT, Nobody, need, run, weft
from harness.error_library import output_of
from harness.processes import TIMEOUT
from harness.services import SERVICE

HOUR = 3600


def commands() -> list[str]:
    return re.findall(r"^  (\w+)  ", weft("--help").stdout.partition("Subcommands:")[2], re.MULTILINE)


def flags_of(command: str) -> set[str]:
    options = weft(command, "--help").stdout.partition("Options:")[2].partition("\n\n")[0]
    return {name for names in re.findall(r"^  (-\S+)", options, re.MULTILINE) for name in names.split(",")} - {"-h"}


def need_whole_build() -> None:
    if not (WEFT.parent / "share").exists():
        pytest.skip("the program under test is not in a whole build tree")


@pytest.fixture(scope="module")
def prefix() -> Iterator[Path]:
    need_whole_build()
    with tempfile.TemporaryDirectory(prefix="weft prefix ") as folder:
        os.chmod(folder, 0o755)
        output_of(need("cmake"), "--install", WEFT.parent, "--prefix", folder)
        yield Path(folder)


def test_installed_program_needs_nothing_of_the_checkout(prefix: Path, nobody: Nobody) -> None:
    hide = f'mount -t tmpfs none "{ROOT}" && cd / && exec "$@"'
    traced = [prefix / "bin/weft", "trace", "-e", "libc!write { count }", "--", "/bin/echo", "hello"]
    result = run(["unshare", "-m", "sh", "-c", hide, "sh", *AS_NOBODY, *traced])
    assert result.status == 0 and result.stdout.split() == ["hello", "libc!write:", "count", "1"], result.stderr


def test_man_pages_have_every_flag_and_no_warning(prefix: Path) -> None:
    def rendered(page: str) -> str:
        result = run([need("groff"), "-man", "-Tutf8", "-ww", "-P-cbou", prefix / f"share/man/man1/{page}.1"])
        assert result.stderr == ""
        return result.stdout

    overview = rendered("weft")
    assert {"trace", "report", "explain"} <= set(commands())
    for command in commands():
        assert f"weft-{command}(1)" in overview
        assert flags_of(command) - {"--help"} <= set(re.findall(r"--?\w[\w-]*", rendered(f"weft-{command}")))


def bash_offers(prefix: Path, *line: str) -> set[str]:
    script = 'source "$0"; COMP_WORDS=(weft "$@"); COMP_CWORD=$#; _weft; printf "%s\\n" "${COMPREPLY[@]}"'
    return set(output_of("bash", "-c", script, prefix / "share/bash-completion/completions/weft", *line).split())


def test_bash_completion(prefix: Path) -> None:
    assert bash_offers(prefix, "tr") == {"trace"}
    assert bash_offers(prefix, "trace", "--on-full", "") == {"drop", "wait"}
    assert str(os.getpid()) in bash_offers(prefix, "trace", "-p", "")
    assert "sha256sum" in bash_offers(prefix, "trace", "--", "sha256")
    for command in commands():
        assert bash_offers(prefix, command, "-") == flags_of(command)


@pytest.mark.parametrize(
    "typed, completed",
    [("weft sysc", "syscalls"), ("weft trace --on-full w", "wait"), ("weft trace --foll", "--follow"), ("weft trace -- sha256s", "sha256sum")],
)
def test_zsh_completion(prefix: Path, typed: str, completed: str) -> None:
    terminal, its_end = pty.openpty()
    shell = subprocess.Popen([need("zsh"), "-f"], stdin=its_end, stdout=its_end, stderr=its_end, start_new_session=True)
    setup = f'fpath=("{prefix}/share/zsh/site-functions" $fpath); autoload compinit; compinit -uD; weft() {{ echo "<$@[-1]>"; }}'
    os.write(terminal, f"{setup}; echo ready$((1+1))\n".encode())
    seen = b""
    try:
        for awaited, keys in ((rb"ready2.*\x1b\[\?2004h", f"{typed}\t\n"), (rb"\r<[\w-]+>|\n<[\w-]+>", "")):
            while not re.search(awaited, seen, re.DOTALL):
                assert select.select([terminal], [], [], TIMEOUT)[0], seen
                seen += os.read(terminal, 4096)
            os.write(terminal, keys.encode())
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(its_end)
    assert f"<{completed}>".encode() in seen


@pytest.fixture(scope="module")
def package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    need_whole_build()
    need("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("package")
    output_of(need("cpack"), "--config", WEFT.parent / "CPackConfig.cmake", "-B", folder)
    return next(folder.glob("weft_*_amd64.deb"))


def test_package_depends_on_what_the_program_loads(package: Path) -> None:
    depends = set(re.findall(r"[\w.+-]+", output_of("dpkg-deb", "--field", package, "Depends")))
    for library in re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", WEFT)):
        assert output_of("dpkg-query", "--search", f"*/x86_64-linux-gnu/{library}").partition(":")[0] in depends
    listing = output_of("dpkg-deb", "--contents", package)
    for path in ("bin/weft", "man1/weft-trace.1.gz", "vendor-completions/_weft", "completions/weft", "weft/trace.h", "weft-errors.pc"):
        assert f"/{path}\n" in listing


def fresh_debian(release: str, root: Path) -> list:
    """Gives the words that run a command in there."""
    mirror = re.search(r"^'(\S+)/pool/", output_of("apt-get", "download", "--print-uris", "hello"), re.MULTILINE)
    made = run(["unshare", "-m", need("debootstrap"), "--variant=minbase", release, root, mirror[1]], timeout=HOUR)
    assert made.status == 0, made.stderr
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    shutil.copy("/etc/hosts", root / "etc")
    mounts = 'mount --rbind "$0" "$0" && mount -t proc proc "$0/proc" && mount --rbind /sys "$0/sys" && mount --rbind /dev "$0/dev"'
    return ["unshare", "-m", "sh", "-c", f'{mounts} && cd "$0" && pivot_root . mnt && umount -l /mnt && exec "$@"', root]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory: pytest.TempPathFactory) -> Path:
    need_whole_build()
    archive = tmp_path_factory.mktemp("bundle") / "weft.tar.gz"
    output_of(ROOT / "tools/bundle", WEFT.parent, archive)
    return archive


def test_bundle_in_a_root_that_holds_only_proc(bundle: Path, nobody: Nobody) -> None:
    root, place = nobody.folder, "odd: place"
    (root / "proc").mkdir(), (root / place).mkdir()
    output_of("tar", "-xf", bundle, "-C", root / place)
    shutil.copy(SERVICE.built_with("-static"), root / "service")
    enter = ["unshare", "-m", "sh", "-c", 'mount -t proc proc "$0/proc" && exec chroot --userspec=65534:65534 "$0" "$@"', root]
    result = run([*enter, f"/{place}/weft/bin/weft", "trace", "-e", "handle { count }", "--", "/service", "once", "7"])
    assert result.status == 0 and result.stdout.split() == ["handle:", "count", "7"], result.stderr


def test_bundle_has_licences_and_leaves_the_environment_alone(bundle: Path, tmp_path: Path) -> None:
    output_of("tar", "-xf", bundle, "-C", tmp_path)
    assert {"weft", "libc6", "libbpf1", "libasmjit-dev", "common-licenses"} <= {it.name for it in (tmp_path / "weft/licences").iterdir()}
    (tmp_path / "link").symlink_to(tmp_path / "weft/bin/weft")
    result = run(["env", "-i", "A=1", tmp_path / "link", "trace", "-e", "libc!exit { count }", "--", "/usr/bin/env"])
    assert result.stdout.split() == ["A=1", "libc!exit:", "count", "1"], result.stderr


@pytest.mark.long
@pytest.mark.parametrize("release", ["bullseye", "trixie"])
def test_bundle_in_another_debian(release: str, bundle: Path, nobody: Nobody) -> None:
    enter = fresh_debian(release, nobody.folder / "root")
    output_of("tar", "-xf", bundle, "-C", nobody.folder / "root/opt")
    result = run([*enter, *AS_NOBODY, "/opt/weft/bin/weft", "trace", "-e", "libc!write { count }", "--", "/bin/echo", "hello"])
    assert result.status == 0 and result.stdout.split() == ["hello", "libc!write:", "count", "1"], result.stderr


@pytest.mark.long
def test_the_readmes_commands_on_debian_13(nobody: Nobody) -> None:
    root = nobody.folder / "root"
    enter = fresh_debian("trixie", root)
    output_of("git", "clone", "--quiet", "--bare", ROOT, root / "origin.git")
    steps = "apt-get update && apt-get install -y git && git clone file:///origin.git weft && cd weft && ./dev demo && ./dev test --quick"
    result = run([*enter, "env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root", "sh", "-c", steps], timeout=HOUR)
    assert result.status == 0, result.stdout[-6000:] + result.stderr[-2000:]


@pytest.mark.long
def test_package_in_a_fresh_debian(package: Path, nobody: Nobody) -> None:
    root = nobody.folder / "root"
    enter = fresh_debian("bookworm", root)
    shutil.copy(package, root / "weft.deb")
    output_of(*enter, "sh", "-c", "apt-get update && apt-get install -y --no-install-recommends /weft.deb")
    result = run([*enter, *AS_NOBODY, "weft", "trace", "-e", "libc!write { count }", "--", "/bin/echo", "hello"])
    assert result.status == 0 and result.stdout.split() == ["hello", "libc!write:", "count", "1"], result.stderr
