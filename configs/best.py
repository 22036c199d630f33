"""`fast`, on larger images and with a second look at the lesion: the recipe to rely on."""

import attnjax
from attnjax.config import Config


def get_config() -> Config:
    config = attnjax.get_config("fast")
    config.model.members += ("zoom",)
    config.real.image_size = 224
    return config
