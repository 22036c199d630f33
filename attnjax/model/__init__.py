"""The saved model, and everything that uses it: Grad-CAM, prediction, video and export."""
