"""`fast`, with a second look at the lesion: the recipe to rely on."""

import attnjax


def get_config() -> attnjax.Config:
    config = attnjax.get_config("fast")
    config.model.members += ("zoom",)
    return config
