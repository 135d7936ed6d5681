import stat
import sys

import pytest

from firstpose.media.files import Draft, replacing, write_file

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and links")


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664, 0o755])
def test_replacing_keeps_the_permissions(tmp_path, mode):
    path = tmp_path / "a.csv"
    path.write_bytes(b"old")
    path.chmod(mode)
    with replacing(path, overwrite=True) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) & 0o077 & ~mode == 0
        draft.write_bytes(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


@posix_only
def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "real.csv").write_bytes(b"old")
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_file(tmp_path / "link.csv", b"new", overwrite=True)
    assert (tmp_path / "link.csv").is_symlink() and (tmp_path / "real.csv").read_bytes() == b"new"


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="full"), replacing(path, overwrite=True) as draft:
        draft.write_bytes(b"half")
        raise OSError("the disk is full")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.csv", b"old")]


def test_drafts_are_visible_and_never_share_a_name(tmp_path):
    names = [Draft(tmp_path / "a.csv", overwrite=False).path.name for _ in range(2)]
    assert names == ["a.partial.csv", "a.partial-2.csv"]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError), replacing(tmp_path / "a.csv", overwrite=False):
        (tmp_path / "a.csv").write_bytes(b"theirs")
    assert (tmp_path / "a.csv").read_bytes() == b"theirs"
