"""`--calibrate`: runs a model a block at a time, and finds from each layer's inputs how to compensate its errors."""
