"""Builds fewbits_torch. Its C++ includes no PyTorch header, so it compiles in seconds and is tied to no release."""

from pathlib import Path

from setuptools import Extension, setup

INCLUDE = Path(__file__).resolve().parents[2] / "include"

setup(
    name="fewbits_torch",
    version="0.1.0",
    packages=["fewbits_torch"],
    install_requires=["torch"],
    ext_modules=[
        Extension(
            "fewbits_torch._kernels",
            sources=["kernels.cpp"],
            depends=[str(header) for header in INCLUDE.rglob("*.*")],
            include_dirs=[str(INCLUDE)],
            extra_compile_args=["-std=c++17", "-O2", "-g0"],
        )
    ],
)
