"""What `adapt` does without labels: it corrects the shift in the features."""

from collections import Counter
from pathlib import Path

from attnjax.data import findings
from attnjax.data.columns import clinical
from attnjax.data.files.given import GivenFiles
from attnjax.data.records import Notice
from attnjax.decisions.familiarity import FEWEST_AT_A_SITE
from attnjax.decisions.rule_out import BELOW
from attnjax.errors import InputError
from attnjax.model import adapted, batching, saved
from attnjax.model.core import Answer, Model
from attnjax.model.rows import scored_rows
from attnjax.model.scorer import Scorer
from attnjax.report import page, terminal
from attnjax.runtime import console, storage
from attnjax.workflows.adapting import screening

_UNMEASURED = Notice(
    "adaptation",
    "info",
    "Without labels, nothing measures how well the model does at this site, and the correction is "
    "small. About 50 labelled images measure it, and help more.",
)


def adapt_without_labels(scorer: Scorer, images: GivenFiles, folder: Path) -> list[Notice]:
    """Writes the new run, and returns what screening the images found."""
    model = scorer.model
    if not model.familiarity:
        raise InputError(
            "No labels were found, and this model keeps no summaries of its training images to "
            "adapt by. Label some images, or train with --config=fast or --config=best."
        )
    if images.clips:
        raise InputError(f"{images.clips[0]} is a video, and adapt reads only images.")
    if (count := len(images.files)) < FEWEST_AT_A_SITE:
        raise InputError(f"Without labels, adapting needs {FEWEST_AT_A_SITE} images, not {count}.")
    before = _answers(scorer, images)
    kept, screened = screening.screen(model, list(map(str, images.files)), before.reading.vectors)
    vectors = batching.rows(before.reading.vectors, kept)
    new = adapted.with_site(adapted.shifted(model, vectors), vectors)
    shifted = _answers(scorer.with_model(new), images)
    new = _clearing_no_other(new, before, shifted)
    cells = [(file, images.cells.get(file, {})) for file in images.files]
    after = new.answer(shifted.reading, clinical.encode(model.inputs, cells))
    outcome = (
        f"The model's features were shifted to their training mean, going by {kept.sum()} "
        "unlabelled images from a new site."
    )
    if model.labels.negative_classes and not model.labels.findings:
        outcome += (
            f" The threshold stays at {model.policy.threshold:.3f}, since only labels could show a "
            "better one."
        )
    saved.write(adapted.noted(new, outcome), folder / "model")
    rows = (
        {"image": str(file)} | new.cells(*batching.rows((after.decisions, after.targets), row))
        for row, file in enumerate(images.files)
    )
    storage.write_csv(folder / "predictions.csv", rows)
    then, now = (_counts(model, each) for each in (before, after))
    counts = [(name, then[name], now[name]) for name in model.labels.classes]
    notices = [*screened, _UNMEASURED, *images.account.notices()]
    notices += clinical.surprises(model.inputs, cells)
    console.say(outcome)
    terminal.print_notices(notices)
    page.write_page(
        "shifted.html", folder / "report.html", outcome=outcome, notices=notices, counts=counts
    )
    storage.write_json(folder / "metrics.json", {})
    return screened


def _counts(model: Model, answer: Answer) -> Counter[str]:
    labels = model.labels
    cases = (batching.rows(answer.decisions, row) for row in range(len(answer.decisions.decision)))
    predicted = (made.predicted(labels) for made in cases)
    return Counter(name for each in predicted for name in findings.classes_of(each, labels.classes))


def _clearing_no_other(new: Model, before: Answer, after: Answer) -> Model:
    """Without labels, nothing shows that an image which was not cleared is safe to clear."""
    factors = []
    for name, labels in new.questions.items():
        then, now = (each.targets.get(name, each.decisions) for each in (before, after))
        was_suspect = then.not_ruled_out | labels.is_severe[then.candidate]
        loosened = was_suspect & now.cleared(labels)
        if loosened.any():
            lowest = float(labels.severe_score(now.probabilities[loosened]).min())
            factors.append(BELOW * lowest / new.policy_of(name).rule_out)
    return adapted.stricter(new, min(factors)) if factors else new


def _answers(scorer: Scorer, images: GivenFiles) -> Answer:
    answers = []
    for item, answer, _ in console.track(scored_rows(scorer, images), len(images.files), "Scoring"):
        if item.error:
            raise InputError(f"{item.file}: {item.error}.")
        reading = answer.reading._replace(maps={}, attention=None, outline=None)
        answers.append(answer._replace(reading=reading))
    return batching.stacked(answers)
