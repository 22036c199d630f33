"""What the page's queue is worth: a simulated reviewer follows it, or a random order.

    python benchmarks/review.py runs/ultrasound --workdir=runs/review

From the run's data, it flips a tenth of the labels and takes away every box, but not in the test
split. The reviewer restores an image's own label and boxes. Results are kept, so it resumes.
"""

import argparse
import contextlib
import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import attnjax
from attnjax import runs
from attnjax.data.records import Catalogue, Record
from attnjax.review import manifest
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import Verdict
from attnjax.review.workspace import OWN, Workspace
from attnjax.runtime import allocator, storage
from attnjax.web.session import Session
from attnjax.workflows import retraining

FLIPPED, REVIEWED = 0.1, (10, 25, 50)


class MeasuredError(Exception):
    """Ends a retraining before its report."""


def spoiled_run(data: Catalogue, seed: int, workdir: Path) -> Path:
    random, records = np.random.default_rng(seed), data.part("test")
    for record in data.development:
        others = [name for name in data.classes if name != record.label]
        label = str(random.choice(others)) if random.random() < FLIPPED else record.label
        records.append(dataclasses.replace(record, label=label, boxes=(), masks=(), outlines=()))
    table = workdir / f"spoiled-{seed}.csv"
    storage.write_csv(table, list(manifest.rows(records, data.split, {}, (), workdir)))
    config = attnjax.get_config("fast")
    config.data.path, config.seed = str(table), seed
    return attnjax.train(config, workdir / f"run-{seed}").workdir


def after_review(run: Path, reviewed: Sequence[Record], truth: dict[Path, Record]) -> list[float]:
    """The wrong labels that were found, and the test split's pointing and accuracy."""
    shutil.rmtree(run / "review", ignore_errors=True)
    space, scores = Workspace(run), {}
    for record in reviewed:
        verdict = Verdict(truth[record.path].label, truth[record.path].boxes)
        space.journal.append(record, verdict, reviewer="simulated", edit="only", seen=0)

    def keep(_: str, made: Comparison) -> None:
        scores.update({row["title"]: row["after"]["value"] for row in made.rows})
        raise MeasuredError

    with contextlib.suppress(MeasuredError):
        retraining.retrain(space, keep)
    found = sum(record.label != truth[record.path].label for record in reviewed)
    return [found, scores["Pointing"], scores["Accuracy"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    allocator.tune(for_jax=True)
    options.workdir.mkdir(parents=True, exist_ok=True)
    data, file = runs.read_records(options.run), options.workdir / "results.json"
    truth = {record.path: record for record in data.records}
    results = json.loads(file.read_text()) if file.exists() else {}
    for seed in range(options.seeds):
        run = spoiled_run(data, seed, options.workdir)
        with contextlib.closing(Session(Workspace(run))) as session:
            queue = session.collection(OWN).records()
        shuffled = [queue[row] for row in np.random.default_rng(seed).permutation(len(queue))]
        test = runs.finished(run).metrics["test"]
        before = [0, test["pointing"]["value"], test["accuracy"]["value"]]
        results.setdefault("no review", {})[str(seed)] = before
        for count in REVIEWED:
            for name, order in (("queue", queue), ("random", shuffled)):
                if str(seed) not in (done := results.setdefault(f"{count}, {name}", {})):
                    done[str(seed)] = after_review(run, order[:count], truth)
                    file.write_text(json.dumps(results))
    print("Reviewed, order: wrong labels found, pointing, accuracy; as mean (lowest to highest)")
    for name, by_seed in results.items():
        columns = np.transpose(list(by_seed.values()))
        print(f"{name}:", *(f"{c.mean():.3g} ({c.min():.3g} to {c.max():.3g})" for c in columns))


if __name__ == "__main__":
    main()
