"""Time and peak memory of `dure validate` on numbered copies of a corpus, beside parsing the JSON alone.

python -m benchmarks.validation CORPUS COUNT [--format jsonl|docred]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from dure_core import read_documents, write_documents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("count", type=int)
    parser.add_argument("--format", choices=("jsonl", "docred"), default="jsonl")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus.json")
        marked = (replace(d, id="#@#", text=f"{d.text} #@#") for d in read_documents(options.corpus))
        write_documents(marked, path, options.format)
        lines = [line.lstrip("[,") for line in path.read_text().split("\n") if "#@#" in line]
        with path.open("w") as stream:
            stream.writelines(f"{line.replace('#@#', str(n))}\n" for n, line in zip(range(options.count), cycle(lines)))
        began = time.perf_counter()
        with path.open() as stream:
            for line in stream:
                json.loads(line)
        parsed = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "dure_flows", "validate", path, "--json"], check=True, stdout=subprocess.PIPE
        )
        seconds, peak = time.perf_counter() - parsed, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(
            f"{path.stat().st_size / 1e9:.2f} GB: {seconds:.1f} s in {peak:.2f} GB; JSON alone {parsed - began:.1f} s"
        )


if __name__ == "__main__":
    main()
