"""Linear heads, solved on a frozen DINOv2-small's stored features: for trying things.

The optimiser and the epochs count only if the backbone is unfrozen, and so trained.
"""

from attnjax.config import Budget, Config, DataConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(field_of_view="auto"),
        model=ModelConfig(
            backbone="dinov2_small",
            head="attention",
            dtype="auto",
            members=("attention", "patches", "locator"),
            smooth_scores=True,
            centring=0.75,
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
        real=Budget(image_size=196, epochs=8),
        synthetic=Budget(image_size=168, epochs=3),
    )
