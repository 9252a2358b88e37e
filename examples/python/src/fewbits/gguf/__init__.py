"""The command `fewbits-gguf`, or `python -m fewbits.gguf`, which quantizes a GGUF file. It needs PyPI's `gguf`."""
