"""Folders as Transformers saves them. Nothing here needs Transformers itself."""
