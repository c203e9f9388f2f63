import os
import stat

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
