"""The steps of dual self-training, each from input paths to an output folder."""
