"""NumPy in, numbers out."""

from typing import Any

Metrics = dict[str, dict[str, Any]]  # split -> key -> {"value", "low", "high"}
History = list[dict[str, float | None]]  # One row for each epoch.
