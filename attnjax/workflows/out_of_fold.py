"""A finished run's cross-validation, read back for another evaluation. No image is scored."""

from collections.abc import Sequence
from pathlib import Path

from attnjax import runs
from attnjax.config.resolution import resolve_data
from attnjax.data.records import Catalogue, Record
from attnjax.data.splitting import matching
from attnjax.data.splitting.folds import make_folds
from attnjax.errors import InputError
from attnjax.evaluation import learning_curve, stored
from attnjax.evaluation.results import Folding
from attnjax.evaluation.scores import Scores
from attnjax.model.core import Model
from attnjax.workflows.reporting import Request, fits_on_all


def read(workdir: Path, data: Catalogue, model: Model) -> Scores | None:
    """Of the run's images that `data` has, with the labels and the columns that they have there."""
    scores = stored.read(workdir, data, model.labels)
    if not scores:
        return None
    # Labels that now disagree take an image out of its split.
    used = {record.exam_name for record in data.development}
    kept = [record for record in scores.records if record.exam_name in used]
    return scores.restricted(kept) if kept else None


def described(request: Request, workdir: Path, data: Catalogue, model: Model) -> Request:
    """With what the run knows of its folds and of its learning curve."""
    config = runs.read_config(workdir)
    run = runs.finished(workdir)
    if model.provenance.adaptations or not (config and run and request.own):
        return request
    folds = make_folds(request.own, resolve_data(config.data).splitting)
    is_changed = matching.difference(request.own, data)  # Then the curve is of other cases.
    curve = {} if is_changed else learning_curve.within(run.metrics.get("cv", {}))
    return request._replace(folding=Folding(len(folds)), learning_curve=curve)


def refusal(workdir: Path, model: Model, *, is_outside: bool) -> InputError:
    """For --split=cv, where there is nothing to read."""
    if is_outside:
        return InputError(
            "--split=cv reads the scores of the run's own images, and --data holds others. Leave "
            "one of the two out."
        )
    if not fits_on_all(model):
        return InputError(
            f"{workdir} was not cross-validated. Use --split=test, or train with --config=fast or "
            "--config=best."
        )
    return InputError(
        f"{workdir} stores no out-of-fold scores. Name the run's whole folder, read the figures "
        "under cv in its metrics.json, or train again."
    )


def of_rival(workdir: Path, data: Catalogue, records: Sequence[Record], rival: Model) -> Scores:
    """Another run's out-of-fold scores of the same cases."""
    scores = stored.read(workdir, data, rival.labels)
    known = {record.exam_name for record in scores.records} if scores else set()
    lacking = sum(record.exam_name not in known for record in records)
    if lacking or not scores:
        raise InputError(
            f"{workdir} has no out-of-fold scores for {lacking} of these {len(records)} cases. To "
            "compare on cv, train both runs on the same data, with the same test split or none."
        )
    return scores.restricted(records)
