import subprocess
import sys

TRAINING = """
from dure_flows.adapters.processes import collect_rarely
collect_rarely()
import torch
torch.optim.AdamW([torch.ones(1, requires_grad=True)])
"""


def test_a_process_that_has_trained_ends_in_silence():
    ended = subprocess.run([sys.executable, "-c", TRAINING], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
