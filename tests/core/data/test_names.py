from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.data.names import is_junk, member_name

HARD = st.sampled_from(
    ["", ".", "..", "../x", "C:\\x", "CON", "nul.png", "a ", "a/b", "a:b", "a_b", "猫" * 99 + ".png"]
)


@given(st.sets(HARD | st.text(), min_size=2))
def test_member_names_are_portable_and_stay_distinct(names):
    members = {member_name(name) for name in names}
    assert len(members) == len(names)
    for member in members:
        assert PureWindowsPath(member).parts == (member,)
        assert member.split(".")[0].upper() not in ("", "CON", "NUL")
        assert not member.endswith((".", " ")) and not set(member) & set('<>:"|?*\0\n')
        assert len(member.encode()) <= 200


def test_member_names_change_no_more_than_they_must():
    assert member_name("猫 (1)'s.JPG") == "猫 (1)'s.JPG"
    assert member_name("a/b.png").startswith("a_b-") and member_name("a/b.png").endswith(".png")


@pytest.mark.parametrize("path", [".22 calibre/1.jpg", "a._b.jpg", "my__MACOSX/1.jpg", "Thumbs.db.jpg"])
def test_names_that_only_resemble_junk_are_kept(path):
    assert not is_junk(path)
