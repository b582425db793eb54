import pytest

from jackstay.net.host import host_path


def test_an_absolute_link_stays_inside_the_root(tmp_path):
    (tmp_path / "var").mkdir()
    (tmp_path / "var/run").symlink_to("/run")
    assert host_path(tmp_path, "/var/run/netns/a") == tmp_path / "run/netns/a"
    assert host_path(tmp_path, "/../../etc") == tmp_path / "etc"


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("/loop")
    with pytest.raises(OSError, match="symbolic links"):
        host_path(tmp_path, "/loop")
