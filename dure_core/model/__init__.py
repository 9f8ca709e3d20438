"""The network, its inputs, and its saved form."""
