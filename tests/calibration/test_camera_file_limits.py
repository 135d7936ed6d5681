"""Small files that once took seconds or gigabytes to read. The time of each is in benchmarks/camera_file_costs.py."""

import tracemalloc

import pytest
from camera_file_costs import costly_files

from firstpose import InputError
from firstpose.calibration.files.reading import parse_camera

FILES = costly_files(2**16)


@pytest.mark.parametrize("name", FILES)
def test_a_costly_file_is_refused_briefly_and_in_little_memory(name):
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as refusal:
            parse_camera(FILES[name])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20e6
    assert len(str(refusal.value)) < 4000
