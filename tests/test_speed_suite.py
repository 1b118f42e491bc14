"""The timing suite's own logic. No test here depends on how long anything takes."""

import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.speed.stopwatch import run_process
from benchmarks.speed.suite import measure
from ravengen import RavenError


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_peak_memory_is_the_commands_own():
    Path("large.py").write_text("held = b'x' * 200_000_000; print('done')")
    Path("small.py").touch()
    large, small = run_process(["large"], Path()), run_process(["small"], Path())
    assert large.output == "done\n"
    assert small.peak_megabytes < 50
    assert 200 < large.peak_megabytes < 250


def test_a_failed_command_is_reported_and_not_timed():
    with pytest.raises(RavenError, match="nowhere: No such file"):
        run_process(["ravengen", "info", "nowhere"], Path())


def test_a_group_stops_where_the_disk_is_too_small():
    if shutil.disk_usage(".").free > 5 * 10**12:
        pytest.skip("this disk might hold it")
    log = []
    assert measure(["tools"], [700_000_000], Path(), log.append) == []
    assert log == ["The disk is too small for the rest of tools at 700,000,000 puzzles."]
