"""Key files, and what is derived from them."""

import os
import stat

import pytest

import duomind_core as dm
from duomind_core.transport.keys import key_path, read_key, serving_key


def test_a_key_is_made_once_for_its_owner_alone_and_serves_one_cell_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(dm.InputError, match="there is no key"):
        key_path(None, None)
    path = key_path("cells/lab.yaml", None)
    with serving_key(path) as key, pytest.raises(dm.InputError, match="already"), serving_key(path):
        pass
    assert [stat.S_IMODE(part.stat().st_mode) for part in (path, path.parent)] == [0o600, 0o700]
    assert list(path.parent.iterdir()) == [path] == [key_path(None, None)] == [key_path("lab", None)]
    with serving_key(path) as again, serving_key(key_path("tower", None)) as other:
        assert again == key != other
        assert len({one.curve_pair(side) for one in (key, again, other) for side in ("client", "server")}) == 4
    assert repr(key) == "Key()"
    with pytest.raises(dm.InputError, match="there are keys for lab, tower"):
        key_path(None, None)
    path.chmod(0o640)
    with pytest.raises(dm.InputError, match="chmod 600"):
        read_key(path)


def test_what_is_not_a_key_is_refused_and_never_quoted(tmp_path):
    path = tmp_path / "key"
    path.touch(0o600)
    for text, cause in (("", "not a key"), ("duomind-key 1 abcdef", "not a key"), ("duomind-key 2 abcdef", "version")):
        path.write_text(text)
        with pytest.raises(dm.InputError, match=cause) as refusal:
            read_key(path)
        assert "abcdef" not in str(refusal.value)
    os.mkfifo(pipe := tmp_path / "pipe", 0o600)
    for other in (pipe, tmp_path, tmp_path / "missing"):
        with pytest.raises(dm.InputError):
            read_key(other)
