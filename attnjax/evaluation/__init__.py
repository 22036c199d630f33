"""Measuring a model on records: scores, occlusion, subgroups, cases and calibration."""
