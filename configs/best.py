"""Guided attention on a frozen DINOv2-small: the recipe to start with."""

from attnjax.config import Budget, Config, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(
            backbone="dinov2_small",
            head="attention",
            smooth_scores=True,
            centring=0.75,
            mirror=True,
        ),
        train=TrainConfig(
            batch_size=16,
            optimizer="adamw",
            learning_rate=3e-3,
            schedule="cosine",
            weight_decay=0.05,
            map_loss="divergence",
            map_weight=1.0,
            require_boxes=False,
            balance="none",
        ),
        real=Budget(image_size=224, epochs=10),
        synthetic=Budget(image_size=168, epochs=3),
    )
