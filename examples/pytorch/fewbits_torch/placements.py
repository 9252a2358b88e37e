"""A DTensor's position on its mesh, as the plain integers that an operator can take."""

from torch.distributed.tensor import DTensor

REPLICATED = -1
PARTIAL = -2


def describe(x: DTensor, coordinate: list[int]) -> tuple[list[int], list[int], int]:
    """The mesh's shape, a (dimension, split factor) pair for each of its dimensions, and the rank in the mesh."""
    mesh_shape, pairs, rank = [], [], 0
    for mesh_dimension, placement in enumerate(x.placements):
        mesh_shape.append(x.device_mesh.size(mesh_dimension))
        rank = rank * mesh_shape[-1] + coordinate[mesh_dimension]
        if placement.is_replicate():
            pairs += [REPLICATED, 1]
        elif placement.is_partial():
            pairs += [PARTIAL, 1]
        else:
            pairs += [placement.dim, getattr(placement, "split_factor", 1)]
    return mesh_shape, pairs, rank
