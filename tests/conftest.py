import os
import signal
import tarfile
from pathlib import Path

# Tests run side by side, and threads that wait for each other would only slow them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import benchmarks.cli
import ravengen
import ravengen.cli
from baselines.checkpoints import Checkpoints
from ravengen.core.puzzles import Puzzles

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _runner(main):
    def run(*arguments, code=0):
        words = arguments[0].split() + [str(argument) for argument in arguments[1:]]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def cli():
    """Runs `ravengen`. The first argument is split into words."""
    return _runner(ravengen.cli.main)


@pytest.fixture(scope="session")
def bench():
    return _runner(benchmarks.cli.main)


@pytest.fixture
def run_straight_and_resumed(bench, monkeypatch):
    """Trains into the folder `straight`, and with a stop after the first epoch into `resumed`."""
    save = Checkpoints.save

    def stop_after_saving(*arguments, **facts):
        save(*arguments, **facts)
        raise KeyboardInterrupt

    def run(line):
        bench(line, "--out", "straight")
        with monkeypatch.context() as patch:
            patch.setattr(Checkpoints, "save", stop_after_saving)
            bench(line, "--out", "resumed", code=130)
        assert "resumed after epoch 1" in bench(line, "--out", "resumed").stderr

    return run


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The same 70 puzzles in each form that can be read. Copy one before changing it."""
    folder = tmp_path_factory.mktemp("stored")
    forms = {
        "h5": {},
        "bare": {"images": False},
        "npz": {"format": "npz"},
        "parquet": {"format": "parquet"},
        "shards": {"shards": 3},
    }
    return {
        name: ravengen.generate("iraven", folder / name, seed=5, num_samples=10, **options).path
        for name, options in forms.items()
    }


@pytest.fixture(scope="session")
def reference_puzzles():
    """7,000 puzzles of a variant from its original generator."""
    if not REFERENCE.is_dir():
        pytest.skip("the original generators' puzzles are not here")

    def load(variant):
        arrays = np.load(REFERENCE / f"{variant}-attributes.npz")
        puzzles = Puzzles.blank(ravengen.Recipe("raven").spec, 7000)
        for name in ("cells", "target", "config", "rules", "layout_attr"):
            getattr(puzzles, name)[:] = arrays[name]
        puzzles.uniformity[:] = 3 * arrays["uniform"]
        puzzles.index[:] = np.arange(7000) % 1000
        return puzzles

    return load


@pytest.fixture(scope="session")
def reference_files(reference_puzzles, tmp_path_factory):
    """The original I-RAVEN generator's files for the first ten puzzles of each configuration."""
    folder = tmp_path_factory.mktemp("original")
    with tarfile.open(REFERENCE / "iraven-files.tar.xz") as archive:
        for member in archive:
            if member.isfile() and Path(member.name).name[7] == "_":
                archive.extract(member, folder, filter="data")
    return folder


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
