"""Training batches through Grain. A batch depends only on the seed and its step's number."""

from collections.abc import Callable, Sequence

import grain
import numpy as np

from attnjax.config.settings import Augmentation, Training
from attnjax.data.images.augment import augment
from attnjax.data.images.field_of_view import circle
from attnjax.data.records import Record
from attnjax.data.store import ImageStore

Arrays = tuple[np.ndarray, ...]  # Images, labels and masks.
Example = Callable[[Record, np.random.Generator], Arrays]


class Pipeline:
    """An endless shuffled stream, so that every batch is full and the step compiles once."""

    def __init__(self, records: Sequence[Record], example: Example, training: Training) -> None:
        self._batch_size = training.batch_size
        self.steps_per_epoch = -(-len(records) // self._batch_size)
        pools = [sorted(records, key=lambda record: record.identity)]
        if training.balance == "sampling":
            classes = sorted({record.label for record in records})
            pools = [[record for record in pools[0] if record.label == name] for name in classes]
        streams = [grain.MapDataset.source(pool).shuffle(training.seed).repeat() for pool in pools]
        self._records = grain.MapDataset.mix(streams) if len(streams) > 1 else streams[0]
        self._examples = self._records.random_map(example, seed=training.seed)

    def records_at(self, step: int) -> list[Record]:
        return list(self._records[step * self._batch_size : (step + 1) * self._batch_size])

    def batches(
        self, start: int, stop: int, process: int = 0, processes: int = 1
    ) -> grain.DatasetIterator[Arrays]:
        """One process's share of the batches of these steps. Close the iterator after use."""
        share = self._batch_size // processes

        def batch(step: int) -> Arrays:
            first = step * self._batch_size + process * share
            examples = [self._examples[index] for index in range(first, first + share)]
            return tuple(map(np.stack, zip(*examples, strict=True)))

        options = grain.ReadOptions(num_threads=4, prefetch_buffer_size=4)
        return iter(grain.MapDataset.range(start, stop).map(batch).to_iter_dataset(options))


def augmented_examples(
    store: ImageStore, classes: Sequence[str], augmentation: Augmentation, field_of_view: str
) -> Example:
    # The model applies the circle too, but a shift would by then have moved the border into it.
    visible = circle(store.size) if field_of_view == "circle" else None

    def example(record: Record, random: np.random.Generator) -> Arrays:
        image = store.image(record)
        mask = store.mask(record)
        if visible is not None:  # Attention must not be guided to what the model cannot see.
            image = image * visible[..., None]
            mask = mask * visible
        image, mask = augment(image, mask, augmentation, random)
        if visible is not None:
            mask *= visible
        return image, np.array(classes.index(record.label), np.int32), mask

    return example
