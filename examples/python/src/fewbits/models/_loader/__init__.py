"""All that runs a model, through Transformers and PyTorch. Only jobs that need those import this."""
