"""HTML that needs no network, in which users' text stays text."""
