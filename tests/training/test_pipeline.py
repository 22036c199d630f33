import contextlib
import dataclasses

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from attnjax.data import synthetic
from attnjax.data.dataset import read_dataset
from attnjax.data.images import decode
from attnjax.data.images.augment import augment
from attnjax.data.images.field_of_view import circle
from attnjax.nn.factory import settle
from attnjax.training.pipeline import Pipeline, augmented_examples
from tests import samples


def pipeline(data, keep=lambda records: records, **overrides):
    settings, _ = settle(samples.tiny_config(data, **overrides))
    store, described = samples.store(memory_mb=9), settings.data
    dataset = read_dataset(described.source, store)
    examples = augmented_examples(
        store, dataset.classes, described.augmentation, described.field_of_view
    )
    return Pipeline(keep(dataset.part("train")), examples, settings.training)


def take(source, *arguments):
    with contextlib.closing(source.batches(*arguments)) as batches:
        return [np.stack(part) for part in zip(*batches, strict=True)]


@pytest.mark.parametrize("seed", range(10))
def test_image_and_mask_move_together(seed):
    mask = np.zeros((40, 40), np.uint8)
    mask[10:18, 20:25] = 255
    config = samples.data_settings(flips="both", rotation=180).augmentation
    image, moved = augment(np.dstack([mask] * 3), mask, config, np.random.default_rng(seed))
    assert abs(image[..., 0].astype(int) - moved).max() <= 1
    assert (moved != mask).any()
    assert 0.7 < moved.sum() / mask.sum() < 1.35


def test_a_batch_depends_on_its_step_alone_and_processes_share_it(data, monkeypatch):
    source = pipeline(data)
    monkeypatch.delattr(decode, "decode")  # Each image was decoded when it was first read.
    whole, halves = take(source, 0, 8), [take(source, 5, 8, index, 2) for index in range(2)]
    for part, first, second in zip(whole, *halves, strict=True):
        np.testing.assert_array_equal(part[5:], np.concatenate([first, second], axis=1))
    epochs = [
        [r.name for s in steps for r in source.records_at(s)] for steps in (range(6), range(6, 12))
    ]
    assert len(set(epochs[0])) == 48
    assert epochs[0] != epochs[1]


def test_boxes_guide_only_inside_the_field_of_view(data):
    def boxed_whole(records):
        return [dataclasses.replace(record, boxes=((0, 0, 48, 40),)) for record in records]

    images, _, masks = take(pipeline(data, boxed_whole, data__field_of_view="circle"), 0, 2)
    assert not masks[..., ~circle(32)].any()
    assert images[masks == 255].all()
    assert masks[..., 16, 16].all()


def test_balanced_sampling(data):
    def unbalanced(records):
        return records[::2] + records[1:4:2]

    labels = take(pipeline(data, unbalanced, train__balance="sampling"), 0, 5)[1]
    assert labels.mean() == 0.5


@pytest.mark.slow
def test_the_synthetic_set_cannot_be_solved_by_colour():
    count = 1200
    frames, boxes = zip(*(synthetic.draw_frame(index) for index in range(count)), strict=True)
    assert all((box is None) == (index % 3 == 0) for index, box in enumerate(boxes))
    assert max((b[2] - b[0]) * (b[3] - b[1]) for b in boxes if b) < 0.03 * 128**2
    np.testing.assert_array_equal(frames[7], synthetic.draw_frame(7)[0])
    bins = [np.bincount(((frame >> 5) @ [64, 8, 1]).ravel(), minlength=512) for frame in frames]
    histograms, labels = np.sqrt(bins), np.arange(count) % 3
    linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.03))
    for classifier in (linear, ExtraTreesClassifier(random_state=0)):
        classifier.fit(histograms[:900], labels[:900])
        assert classifier.score(histograms[900:], labels[900:]) < 0.55
