"""What adapting with a few labels gives on a site's other patients, over several draws.

    python benchmarks/adaptation.py RUN ultrasound-uclm --auc-of=malignant

The site is scored once, and each draw then runs the refit that `attnjax adapt` runs.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from attnjax.config.resolution import resolve_data
from attnjax.evaluation.scores import score
from attnjax.model import adapted, saved
from attnjax.model.scorer import Scorer
from attnjax.runtime import allocator
from attnjax.solving import adaptation
from attnjax.workflows import other_data


def draw(groups: np.ndarray, count: int, seed: int, *, scattered: bool) -> tuple[np.ndarray, ...]:
    """The rows to label, and a mask of the other patients' images."""
    random = np.random.default_rng(seed)
    ranks = random.permutation(groups.max() + 1)[groups]
    rows = np.argsort(ranks, kind="stable")
    if scattered:
        rows = random.permutation(rows[: len(rows) // 2])
    return rows[:count], ~np.isin(groups, groups[rows[:count]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data")
    parser.add_argument("--auc-of", required=True, metavar="CLASS")
    parser.add_argument("--draws", type=int, default=30)
    arguments = parser.parse_args()
    allocator.tune()
    settings = resolve_data(other_data.reading_config(arguments.run, arguments.data))
    model = saved.read(arguments.run)
    scorer = Scorer(model, settings.caching)
    records = other_data.labelled(settings.source, scorer.images, model.labels).records
    scores = score(scorer, records, with_vectors=True)
    vectors = adapted.classifier_inputs(scores.reading.vectors)
    site = adaptation.Site(np.log(scores.probabilities), vectors, scores.truth, scores.groups)
    index = model.labels.classes.index(arguments.auc_of)

    def measure(labels: np.ndarray, found: np.ndarray) -> tuple[float, float]:
        return (found.argmax(1) == labels).mean(), roc_auc_score(labels == index, found[:, index])

    print("as it is: accuracy {:.3f}, AUC {:.3f}".format(*measure(site.labels, site.logits)))
    if model.familiarity:
        print(f"unfamiliar: {scores.doubt('unfamiliar').mean():.3f}")
        shifted = adapted.shifted(model, scores.reading.vectors)
        moved = score(scorer.with_model(shifted), records).probabilities
        print("no labels: accuracy {:.3f}, AUC {:.3f}".format(*measure(site.labels, moved)))
    for scattered, count in ((False, 50), (True, 20), (True, 50), (True, 150)):
        figures = []
        for seed in range(arguments.draws):
            development, others = draw(site.groups, count, seed, scattered=scattered)
            refit, rest = adaptation.adapt(site.rows(development)), site.rows(others)
            before, after = rest.logits, refit.log_probabilities(rest)
            figures.append([*measure(rest.labels, before), *measure(rest.labels, after)])
        how = "scattered over half of the patients" if scattered else "of whole patients"
        print(
            "{} labels {}: accuracy {:.3f}, AUC {:.3f} before; {:.3f}, {:.3f} after (s.d. {:.3f}, "
            "{:.3f})".format(count, how, *np.mean(figures, axis=0), *np.std(figures, axis=0)[2:])
        )


if __name__ == "__main__":
    main()
