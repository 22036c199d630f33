"""The two ways to fit a model: trained on pixels, or solved on stored features."""
