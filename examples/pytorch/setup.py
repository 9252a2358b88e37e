"""Installs fewbits_torch, and with it the package fewbits from the folder beside this one."""

from pathlib import Path

from setuptools import setup

FEWBITS = Path(__file__).resolve().parents[1] / "python"

setup(
    name="fewbits_torch",
    version="0.2.0",
    packages=["fewbits_torch"],
    install_requires=["torch", f"fewbits @ {FEWBITS.as_uri()}"],
)
