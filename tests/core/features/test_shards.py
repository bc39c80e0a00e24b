import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_seal import read_sealed, write_sealed
from acclimate.core.features.shards import Shards

HASHES = ["00" * 32, "01" + "00" * 31, "ff" * 32, *(hashlib.sha256(bytes([n])).hexdigest() for n in range(17))]
FEATURES = np.random.default_rng(0).normal(size=(20, 4, 3)).astype(np.float32)
ROWS = st.lists(st.integers(0, 19), min_size=1)


@given(st.lists(ROWS, max_size=4), ROWS)
def test_any_rows_come_back_from_shards_that_another_process_wrote(written, asked):
    with tempfile.TemporaryDirectory() as folder:
        reader = Shards(Path(folder))
        assert not reader.has(HASHES).any()
        for rows in written:
            Shards(Path(folder)).write([HASHES[row] for row in rows], FEATURES[rows])
        stored = {row for rows in written for row in rows}
        assert set(np.flatnonzero(reader.has(HASHES))) == stored
        if found := [row for row in asked if row in stored]:
            np.testing.assert_array_equal(reader.read([HASHES[row] for row in found]), FEATURES[found])
        if found != asked:
            with pytest.raises(AcclimateError):
                reader.read([HASHES[row] for row in asked])


@given(st.binary(), st.data())
def test_a_sealed_file_is_read_whole_or_not_at_all(content, data):
    with tempfile.TemporaryDirectory() as folder:
        write_sealed(file := Path(folder, "file"), content)
        assert read_sealed(file) == content
        whole = file.read_bytes()
        at = data.draw(st.integers(0, len(whole) - 1))
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert read_sealed(file) is None
