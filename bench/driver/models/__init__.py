"""The program behind bench/models."""
