"""What measured shard times imply for many devices."""

DOCUMENTS, DEVICES = 100_000_000, (8, 64)


def estimate(seconds: dict[str, float], documents: int, workers: int) -> str:
    """One process reads while the devices work, and joins their output afterwards."""
    hours = {part: took / documents * DOCUMENTS / 3600 for part, took in seconds.items()}
    one_device = hours["shards"] / workers
    lines = [f"  Estimate for {DOCUMENTS:,} documents on devices like this one:"]
    for count in DEVICES:
        slowest, name = max((one_device / count, "the devices"), (hours["reading"], "the one reading process"))
        lines.append(f"    {count} devices: {slowest + hours['joining']:.1f} hours, bound by {name}")
    return "\n".join([*lines, f"    reading is the bottleneck from {one_device / hours['reading']:.0f} devices on"])
