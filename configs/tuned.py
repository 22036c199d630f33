"""`best`, and three copies of the backbone's last blocks that are trained: slow, for a GPU."""

import attnjax
from attnjax.config import Config


def get_config() -> Config:
    config = attnjax.get_config("best")
    config.model.tuned = 4
    config.data.contrast = 0.25
    config.train.learning_rate = 6e-5
    config.real.epochs = 6
    return config
