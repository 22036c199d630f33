"""What users set (`schema`, `flags`, `recipes`), and what it resolves to (`settings`)."""

from attnjax.config.schema import Budget, Config, DataConfig, ModelConfig, StudyConfig, TrainConfig

__all__ = ["Budget", "Config", "DataConfig", "ModelConfig", "StudyConfig", "TrainConfig"]
