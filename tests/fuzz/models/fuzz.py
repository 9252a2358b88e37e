"""Runs one target under atheris: fuzz.py TARGET [LIBFUZZER_ARGUMENT...]"""

import importlib
import sys

import atheris

with atheris.instrument_imports(include=["fewbits"]):
    from mutations import Mutator
    from trial import trial

target = importlib.import_module(f"{sys.argv.pop(1)}_target")
atheris.Setup(sys.argv, lambda data: trial(target, data), custom_mutator=Mutator(target))
atheris.Fuzz()
