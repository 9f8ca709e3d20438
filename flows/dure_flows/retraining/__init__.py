"""From an inbox to a lasting corpus, and from that corpus to training data and current output."""
