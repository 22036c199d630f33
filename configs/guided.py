"""Clinically guided attention on VGG-19, with the settings of Welikala et al."""

from attnjax.config import Budget, Config, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(backbone="vgg19", head="attention"),
        train=TrainConfig(
            batch_size=128,
            optimizer="sgd",
            learning_rate=1e-3,
            schedule="constant",
            weight_decay=0.01,
            map_weight=2.5,
            balance="weights",
        ),
        real=Budget(image_size=224, epochs=100),
        synthetic=Budget(image_size=96, epochs=10),
    )
