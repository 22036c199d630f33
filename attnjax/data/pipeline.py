"""Training batches through Grain. A batch depends only on the seed and its step's number."""

from collections.abc import Sequence

import grain
import numpy as np

from attnjax.config import Config
from attnjax.data.augment import augment
from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.field_of_view import circle

Arrays = tuple[np.ndarray, ...]  # images, labels, masks


class Pipeline:
    """An endless shuffled stream, so that every batch is full and the step compiles once."""

    def __init__(
        self, records: Sequence[Record], classes: Sequence[str], store: ImageStore, config: Config
    ) -> None:
        self._classes, self._store, self._config = classes, store, config
        self._batch_size = config.train.batch_size
        self.steps_per_epoch = -(-len(records) // self._batch_size)
        # The model applies the circle too, but a shift would by then have moved the border into it.
        self._visible = circle(store.size) if config.data.field_of_view == "circle" else None

        pools = [sorted(records, key=lambda record: record.identity)]
        if config.train.balance == "sampling":
            pools = [[record for record in pools[0] if record.label == name] for name in classes]
        streams = [
            grain.MapDataset.source(pool).shuffle(config.seed).repeat() for pool in pools if pool
        ]
        self._records = grain.MapDataset.mix(streams) if len(streams) > 1 else streams[0]
        self._examples = self._records.random_map(self._example, seed=config.seed)

    def records_at(self, step: int) -> list[Record]:
        return list(self._records[step * self._batch_size : (step + 1) * self._batch_size])

    def batches(
        self, start: int, stop: int, process: int = 0, processes: int = 1
    ) -> grain.DatasetIterator[Arrays]:
        """One process's share of the batches of these steps. Close the iterator after use."""
        share = self._batch_size // processes

        def batch(step: int) -> Arrays:
            first = step * self._batch_size + process * share
            examples = (self._examples[index] for index in range(first, first + share))
            return tuple(map(np.stack, zip(*examples, strict=True)))

        options = grain.ReadOptions(num_threads=4, prefetch_buffer_size=4)
        return iter(grain.MapDataset.range(start, stop).map(batch).to_iter_dataset(options))

    def _example(self, record: Record, random: np.random.Generator) -> Arrays:
        image, mask = self._store.image(record), self._store.mask(record)
        if self._visible is not None:  # Attention must not be guided to what the model cannot see.
            image, mask = image * self._visible[..., None], mask * self._visible
        image, mask = augment(image, mask, self._config.data, random)
        if self._visible is not None:
            mask *= self._visible
        return image, np.array(self._classes.index(record.label), np.int32), mask
