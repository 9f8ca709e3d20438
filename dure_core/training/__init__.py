"""The one training loop, its data mix, and the processes that run it."""
