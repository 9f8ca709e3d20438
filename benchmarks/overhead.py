"""What a command spends outside its steps: python -m benchmarks.overhead train ... (or: schedule CONFIG --once)

A step is work that a bare script would do too. All else counts as overhead, imports and validation included.
"""

import subprocess
import sys
import time

from dure_core.steps import seconds
from dure_core.store import RECORD
from dure_flows.adapters.home import home


def finished_steps():
    return {record.parent for record in home("steps").glob(f"*/{RECORD}") if "." not in record.parent.name}


def main():
    before, began = finished_steps(), time.monotonic()
    subprocess.run([sys.executable, "-m", "dure_flows", *sys.argv[1:]], check=True)
    total = time.monotonic() - began
    work = sum(seconds(folder) for folder in finished_steps() - before if not folder.name.startswith("validated-"))
    print(f"{total:.1f} s in all, {work:.1f} s in steps, overhead {total - work:.1f} s ({1 - work / total:.1%})")


if __name__ == "__main__":
    main()
