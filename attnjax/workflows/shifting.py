"""What `adapt` does without labels: it corrects the shift in the features."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from attnjax.data.columns import clinical
from attnjax.data.files.inputs import Inputs
from attnjax.data.records import Finding
from attnjax.decisions.familiarity import FEWEST_AT_A_SITE
from attnjax.errors import InputError
from attnjax.model import adapted, saved
from attnjax.model.predictor import Predictor, Scored, stacked
from attnjax.model.rows import scored_rows
from attnjax.report import page, terminal
from attnjax.runtime import console, storage
from attnjax.workflows import screening

_UNMEASURED = Finding(
    "adaptation",
    "info",
    "Without labels, nothing measures how well the model does at this site, and the correction is "
    "small. About 50 labelled images measure it, and help more.",
)


def adapt_without_labels(model: Predictor, images: Inputs, folder: Path) -> None:
    if not model.familiarity:
        raise InputError(
            "No labels were found, and this model keeps no summaries of its training images to "
            "adapt by. Label some images, or train with --config=fast or --config=best."
        )
    if images.clips:
        raise InputError(f"{images.clips[0]} is a video, and adapt reads only images.")
    if (count := len(images.files)) < FEWEST_AT_A_SITE:
        raise InputError(f"Without labels, adapting needs {FEWEST_AT_A_SITE} images, not {count}.")
    before = [(int(s.probabilities.argmax()), s.vectors) for _, s in _scored(model, images)]
    vectors = stacked([each for _, each in before])
    kept, screened = screening.screen(model, list(map(str, images.files)), vectors)
    vectors = {name: values[kept] for name, values in vectors.items()}
    outcome = (
        f"The model's features were shifted to their training mean, going by {kept.sum()} "
        "unlabelled images from a new site."
    )
    if model.task.negative_classes:
        outcome += (
            f" The threshold stays at {model.task.threshold:.3f}, since only labels could show a "
            "better one."
        )
    new = adapted.noted(adapted.with_site(adapted.shifted(model, vectors), vectors), outcome)
    saved.write(new, folder / "model")
    rows = [
        {"image": str(file)}
        | new.columns(scored.probabilities, scored.unfamiliar, scored.other_site)
        | new.target_columns(scored.targets)
        for file, scored in _scored(new, images)
    ]
    storage.write_csv(folder / "predictions.csv", rows)
    then, now = Counter(index for index, _ in before), Counter(row["predicted"] for row in rows)
    counts = [(name, then[index], now[name]) for index, name in enumerate(model.task.classes)]
    cells = [(file, images.cells.get(file, {})) for file in images.files]
    findings = [*screened, _UNMEASURED, *images.account.findings()]
    findings += clinical.surprises(model.inputs, cells)
    console.say(outcome)
    terminal.print_findings(findings)
    page.write_page(
        "shifted.html", folder / "report.html", outcome=outcome, findings=findings, counts=counts
    )
    storage.write_json(folder / "metrics.json", {})


def _scored(model: Predictor, images: Inputs) -> Iterator[tuple[Path, Scored]]:
    for item, scored, _ in console.track(scored_rows(model, images), len(images.files), "Scoring"):
        if item.error:
            raise InputError(f"{item.file}: {item.error}.")
        yield item.file, scored
