"""Safetensors files: the container, our own layout, and other tools' codes."""
