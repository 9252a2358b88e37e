"""A small model of random weights, for trying the command with nothing at hand."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save

from ... import init
from ..._training import materialize, stream_of

_SHAPES = {
    "attention.out.weight": (256, 256),
    "attention.qkv.bias": (768,),
    "attention.qkv.weight": (768, 256),
    "embedding.weight": (4096, 256),
    "logit_scale": (),
    "mlp.down.weight": (256, 1024),
    "mlp.up.weight": (1024, 256),
}


def write_builtin_model(path: Path) -> None:
    arrays = {
        name: materialize(shape, init.normal(0, 0.02), seed=0, stream=stream_of(name), out=np.empty(shape, np.float32))
        for name, shape in _SHAPES.items()
    }
    path.write_bytes(save(arrays | {"embedding.position_ids": np.arange(512, dtype=np.int64)[None]}, {"format": "pt"}))
