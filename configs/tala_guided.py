"""TALA-Net, with boxes teaching it where to zoom. Neither paper has this."""

import attnjax
from attnjax.config import Config


def get_config() -> Config:
    config = attnjax.get_config("tala")
    config.train.map_weight = 5.0
    return config
