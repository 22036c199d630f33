"""From a file to pixels: the decoders, the store and augmentation."""
