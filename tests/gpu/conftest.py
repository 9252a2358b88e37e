"""Unless `run` has chosen, the tests take a GPU if there is one. Triton reads the choice when it is imported."""

import os

import torch

os.environ.setdefault("TRITON_INTERPRET", "0" if torch.cuda.is_available() else "1")
