"""Finding the labels that a corpus lacks or has wrong, having them reviewed, and choosing what to label next."""
