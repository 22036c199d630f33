"""TALA-Net with the settings of Xing et al."""

from attnjax.config import Budget, Config, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(backbone="densenet", head="tala"),
        train=TrainConfig(
            batch_size=8,
            optimizer="nesterov",
            learning_rate=0.01,
            schedule="step",
            weight_decay=1e-5,
            balance="none",
        ),
        real=Budget(image_size=128, epochs=60),
        synthetic=Budget(image_size=64, epochs=4),
    )
