"""Guided attention on ResNet-18: our own recipe, small enough for a laptop."""

from attnjax.config import Budget, Config, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(backbone="resnet18", head="attention"),
        train=TrainConfig(
            batch_size=16,
            optimizer="adamw",
            learning_rate=1.5e-3,
            schedule="cosine",
            weight_decay=0.05,
            map_weight=2.5,
            balance="weights",
        ),
        real=Budget(image_size=224, epochs=12),
        synthetic=Budget(image_size=128, epochs=5),
    )
