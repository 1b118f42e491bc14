from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader

import ravengen
from ravengen.loaders import PuzzleDataset, PuzzleStream
from ravengen.overlap import attribute_keys
from ravengen.puzzles import Puzzles

TRUTH = ravengen.sample("iraven", seed=5, num_samples=10)


@pytest.mark.parametrize("form", ["h5", "bare", "npz", "parquet", "shards"])
def test_batches_hold_the_right_puzzles_after_a_fork(stored, form):
    dataset = PuzzleDataset(stored[form], "val")
    image, target = dataset[1]
    assert (image.dtype, image.shape, target.dtype, int(target)) == (
        torch.uint8,
        (16, 160, 160),
        torch.int64,
        TRUTH.target[7],
    )
    images, targets = map(
        torch.cat,
        zip(*DataLoader(dataset, 4, num_workers=2, multiprocessing_context="fork"), strict=True),
    )
    assert np.array_equal(images, ravengen.draw(TRUTH[TRUTH.split == 1]))
    assert np.array_equal(targets, TRUTH.target[TRUTH.split == 1])


def test_every_form_works_under_spawn_after_the_parent_has_read(stored):
    parts = [
        PuzzleDataset(path, "test", configs="O-IG", size=80, labels=True)
        for path in stored.values()
    ]
    expected = torch.stack([part[i][0] for part in parts for i in range(2)])
    ((images, targets, labels),) = DataLoader(
        ConcatDataset(parts), 10, num_workers=1, multiprocessing_context="spawn"
    )
    assert images.shape == (10, 16, 80, 80)
    assert torch.equal(images, expected)
    assert np.array_equal(targets[:2], TRUTH.target[68:])
    assert np.array_equal(labels["cells"][8:], TRUTH.cells[68:])


def test_shuffled_labels_stay_with_their_pixels(stored):
    for images, targets, labels in DataLoader(
        PuzzleDataset(stored["h5"], labels=True), 16, shuffle=True
    ):
        puzzles = TRUTH[labels["config"].numpy() * 10 + labels["index"].numpy()]
        assert (puzzles.split == 0).all()
        assert np.array_equal(images, ravengen.draw(puzzles))
        assert np.array_equal(targets, puzzles.target)
        assert np.array_equal(labels["rules"], puzzles.rules)


def taken(loader, batches=4):
    labels = [batch[2] for batch in islice(loader, batches)]
    puzzles = Puzzles.blank(ravengen.CONFIGURATIONS, batches * loader.batch_size)
    for name in ("cells", "config", "index", "rules"):
        getattr(puzzles, name)[:] = torch.cat([part[name] for part in labels]).numpy()
    return puzzles


def test_the_stream_differs_across_workers_ranks_epochs_and_stored_data():
    batches = [ravengen.sample("fair", num_samples=200)]
    for rank in (0, 1):
        stream = PuzzleStream("fair", labels=True, size=32, rank=rank)
        loader = DataLoader(stream, 24, num_workers=2)
        batches += [taken(loader), taken(loader), taken(DataLoader(stream, 24))]
    assert len(set(attribute_keys(Puzzles.concatenate(batches)).context)) == 1400 + 6 * 96
    assert batches[1].index.min() > ravengen.recipe.MAX_SAMPLES * 8
    assert set(batches[1].config) == set(range(7))
    stream.set_epoch(1)
    assert np.array_equal(taken(loader).cells, batches[5].cells)


def test_the_stream_keeps_a_holdout_and_moves_on_under_spawn():
    stream = PuzzleStream("sealed", labels=True, size=32, holdout="color", configs="Center")
    loader = DataLoader(stream, 20, num_workers=1, multiprocessing_context="spawn")
    first, second = taken(loader), taken(loader)
    assert (first.rules[:, 0, 3] == 0).all()
    assert not set(attribute_keys(first).context) & set(attribute_keys(second).context)
