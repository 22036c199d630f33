"""The methods: who was learned from, who was scored, and how they were kept apart."""

from attnjax.errors import listed
from attnjax.evaluation.results import Cohort, Results

_SPLITS = {"train": "training split", "val": "validation split", "test": "test split"}


def cohorts(results: Results) -> str:
    """The development data, and then the scored data if that is another."""
    development = results.development
    if not development:
        said = "The model came without its run's records, so its training data is not described."
    elif results.adaptations:
        said = (
            "A model from an earlier run, whose report describes its training data, was adapted to "
            f"a site's {_counted(development, results)}."
        )
    else:
        said = f"The development data had {_counted(development, results)}. {_uses(results)}"
    if results.scored == development:
        return said
    return f"{said} {_scored_part(results)} had {_counted(results.scored, results)}."


def _counted(cohort: Cohort, results: Results) -> str:
    labels = results.labels
    form = {"grades": "{1} of grade {0}", "findings": "{1} with {0}"}.get(labels.kind, "{1} {0}")
    classes = listed(form.format(name, cohort.by_class[name]) for name in labels.scored_classes)
    said = f"{cohort.cases} {'synthetic ' * cohort.synthetic}{cohort.unit} ({classes})"
    if cohort.unit == "exams":
        said += f" with {cohort.images} images"
    if cohort.patients:
        said += f" of {cohort.patients} patients or videos"
    if cohort.groups != (cohort.patients or cohort.cases):
        said += f", which form {cohort.groups} independent groups"
    return said


def _uses(results: Results) -> str:
    assert results.development is not None
    if held := results.validation_cases:
        trained = results.development.cases - held
        return f"The network was trained on {trained} of them, and {held} served for validation."
    return "The final model was fitted on all of them."


def _scored_part(results: Results) -> str:
    if results.is_outside and results.development:
        return "The separate data on which it was scored"
    if results.split in _SPLITS and not results.is_outside:
        return f"The {_SPLITS[results.split]}"
    return "The scored data"


def design(results: Results) -> str:
    """How each reported figure came to be of cases that its model had not seen, if it did."""
    unit = results.unit
    if results.is_outside and results.has_notice("unchecked"):
        return f"It could not be checked in full that the model had learned none of these {unit}."
    if results.is_outside:
        return (
            "The model and its thresholds were not changed for this data. It was searched for "
            "images that the model had learned from, and for their copies, and none was scored."
        )
    if results.has_notice("own_training_images"):
        return f"The model was trained or calibrated on scored {unit}, so the results flatter it."
    if results.has_notice("out_of_fold"):
        return f"Development {unit} were scored out of fold, each by a model that never saw it."
    if results.split == "val":
        return f"No test split was held out. These {unit} also calibrated the model."
    said = [_of_the_test_split(results)]
    if results.cv:
        said.append(cross_validation(results))
    if results.cv_beside and results.quoted is results.cv:
        said.append("Since the test split was small, cross-validation gives the main result.")
    return " ".join(filter(None, said))


def _of_the_test_split(results: Results) -> str:
    if results.split == "cv" and results.test_cases:
        return f"A test split of {results.test_cases} more {results.unit} is not reported here."
    if results.split == "cv":
        return "No test split was held out."
    made = (notice.message for notice in results.notices if notice.kind == "split_made")
    if any(f"test {results.unit} were drawn" in message for message in made):
        return "The test split was drawn at random, stratified by class, and was not fitted on."
    return "The test split was not fitted on."


def cross_validation(results: Results) -> str:
    folds = results.folding.folds
    scored = f"each {results.unit.removesuffix('s')} was scored once"
    if results.adaptations:
        return (
            "In cross-validation by groups, the adapting was repeated without each fold, and "
            f"{scored}, by the model that was adapted without it. Whether to refit at all was "
            "decided once, on all of them."
        )
    if column := results.fields.get("data.fold_by"):
        name = "a column of the data" if results.shareable else column
        kind = f"cross-validation with a fold for each of the {folds} values of {name}"
    else:
        kind = f"{folds}-fold cross-validation of the development data, stratified by class"
    return (
        f"In {kind}, the classifier was fitted anew without each fold, and {scored}, by the model "
        "that had not seen it. The figures pool these out-of-fold predictions."
    )


def grouping(results: Results) -> str:
    described = [each for each in (results.development, results.scored) if each]
    with_patients = [bool(each.patients) for each in described]
    if not any(with_patients):
        said = "No patients were known, so a group was only a set of near-duplicates."
    else:
        known = "" if all(with_patients) and not results.has_notice("no_groups") else ", if known,"
        said = (
            f"A group joined the images of one patient or video{known} and their near-duplicates."
        )
    if results.has_notice("shared_groups") or results.has_notice("groups_across_folds"):
        return f"{said} Some groups were divided between splits or folds, which flatters the model."
    if results.is_outside:
        return said
    parts = listed(["folds"] * bool(results.cv) + ["splits"] * (results.split != "cv"), "or")
    return f"{said} No group was divided between {parts}."


def exclusions(results: Results) -> str:
    said = []
    if results.unused:
        said.append(
            f"Another {results.unused} {results.unit} were read and left out, for the causes that "
            "the report's audit gives."
        )
    said += [
        notice.message
        for notice in results.notices
        if notice.kind == "unreadable" or (notice.kind == "adaptation" and notice.images)
    ]
    return " ".join(said)


def missing_inputs(results: Results) -> str:
    if not results.inputs:
        return ""
    parts = {"scored": results.scored}
    if results.development and results.development != results.scored:
        parts = {"development": results.development, **parts}
    said = []
    for name in results.inputs:
        counts = (_lacking(cohort, name, kind) for kind, cohort in parts.items())
        said.append(f"The input {name} was missing or unusable in {listed(counts, 'and in')}.")
    if not results.uses_inputs:
        said.append(f"So all scored {results.unit} were judged by the image alone.")
    return " ".join(said)


def _lacking(cohort: Cohort, column: str, kind: str) -> str:
    count = cohort.missing[column]
    if count == cohort.cases:
        return f"all {count} {kind} {cohort.unit}"
    how_many = "some" if count is None else count or "none"
    return f"{how_many} of the {cohort.cases} {kind} {cohort.unit}"
