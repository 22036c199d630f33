"""What a whole batch's doubts say: another kind of picture, or another site."""

from attnjax.data.records import Notice
from attnjax.decisions.familiarity import MOST_OUTLIERS
from attnjax.model.core import Model

_FEWEST_IMAGES = 8


def batch_notices(model: Model, images: int, unfamiliar: int, other_site: int) -> list[Notice]:
    """From the counts of images in all, of unfamiliar ones, and of those unlike any known site."""
    if not model.familiarity:
        message = (
            "This model keeps no summaries of its training images, so it cannot tell whether an "
            "image is unfamiliar."
        )
        return [Notice("no_summaries", "info", message)]
    notices = []
    if unfamiliar:
        message = (
            f"{unfamiliar} of {images} images are unlike anything that the model learned from, "
            "so their decision is review."
        )
        notices.append(Notice("unfamiliar", "warning", message))
    if images >= _FEWEST_IMAGES and other_site > images / 2:
        message = (
            f"These images look like another site's ({other_site} of {images}), where the figures "
            "from training do not hold. predictions.csv marks them in other_site."
        )
        if unfamiliar <= MOST_OUTLIERS * images:  # Otherwise adapt may well refuse them.
            message += " Fit the model to the site with attnjax adapt; about 50 labels help most."
        notices.append(Notice("another_site", "warning", message))
    return notices
