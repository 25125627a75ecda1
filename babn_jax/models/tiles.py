"""Running a trunk on the squares of a large picture, as if they were a batch."""

import jax


def cut_into_tiles(images: jax.Array, tiles: tuple[int, int]) -> jax.Array:
    """From (N, H, W, C) to (N x tiles, h, w, C), row by row. `tiles` counts across and down."""
    (across, down), (count, height, width, channels) = tiles, images.shape
    grid = images.reshape(count, down, height // down, across, width // across, channels)
    return jax.lax.collapse(grid.swapaxes(2, 3), 0, 3)


def join_tiles(features: jax.Array, tiles: tuple[int, int]) -> jax.Array:
    """Lay the tiles' maps side by side again. What has no height and width is averaged."""
    across, down = tiles
    if across * down == 1:
        return features
    grid = features.reshape(-1, down, across, *features.shape[1:])
    if features.ndim != 4:
        return grid.mean(axis=(1, 2))
    _, height, width, channels = features.shape
    return grid.swapaxes(2, 3).reshape(-1, down * height, across * width, channels)
