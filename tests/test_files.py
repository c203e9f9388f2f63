import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dendrum._files import atomic_write

posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has other rules for files")
A_FOLDER = PermissionError if os.name == "nt" else IsADirectoryError


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    return path


def write(path, error=None):
    with atomic_write(path) as file:
        file.write(b"new")
        if error:
            raise error


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_old_file_stands_until_the_new_one_is_whole(old):
    with atomic_write(str(old)) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert contents(old.parent) == {"model": b"new"}


@pytest.mark.parametrize("name", ["model", "other"])
@pytest.mark.parametrize("error", [ValueError, OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_folder_as_it_was(old, name, error):
    with pytest.raises(error):
        write(old.with_name(name), error)
    assert contents(old.parent) == {"model": b"old"}


@posix_only
def test_permissions_are_the_old_files_or_else_the_usual_ones(old):
    write(old.with_name("other"))
    assert old.with_name("other").stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@posix_only
def test_a_link_stays_a_link(old):
    link = old.with_name("latest")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix_only
def test_the_longest_name_works(tmp_path):
    write(tmp_path / ("n" * 255))
    assert contents(tmp_path) == {"n" * 255: b"new"}


@pytest.mark.parametrize(("name", "error"), [("absent/model", FileNotFoundError), (".", A_FOLDER)])
def test_an_error_names_the_callers_path(tmp_path, name, error):
    with pytest.raises(error) as caught:
        write(str(tmp_path / name))
    assert caught.value.filename == str(tmp_path / name)


@posix_only
def test_a_pipe_is_written_through(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def run_writer(path, then="pass", **streams):
    program = f"""
import os, signal
from dendrum._files import atomic_write
with atomic_write({str(path)!r}) as file:
    file.write(b"new")
    {then}
"""
    return subprocess.run([sys.executable, "-c", program], check=False, **streams)


@posix_only
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_standard_output_goes_on_from_where_the_shell_has_it(old, name, mode):
    with old.open(mode, buffering=0) as output:
        output.seek(0, os.SEEK_END)
        run_writer(name, stdout=output)
        output.write(b"end")
    assert contents(old.parent) == {"model": b"oldnewend"}


@posix_only
def test_a_private_file_is_private_while_it_is_replaced(old):
    old.chmod(0o600)
    with atomic_write(old):
        modes = [stat.S_IMODE(path.stat().st_mode) for path in old.parent.iterdir()]
    assert modes == [0o600, 0o600]


@posix_only
def test_a_terminated_process_leaves_no_draft(old):
    ended = run_writer(old, "os.kill(os.getpid(), signal.SIGTERM)")
    assert ended.returncode == -signal.SIGTERM
    assert contents(old.parent) == {"model": b"old"}


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_the_programs_own_handler_stays(old, handler):
    before = signal.signal(signal.SIGTERM, handler)
    write(old)
    assert signal.signal(signal.SIGTERM, before) == handler


def test_any_thread_can_write(old):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, old).result()
    assert old.read_bytes() == b"new"
