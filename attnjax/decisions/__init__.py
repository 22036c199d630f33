"""From probabilities to what the user acts on: calibration, doubt and the decision."""
