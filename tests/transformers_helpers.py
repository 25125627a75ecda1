"""Tiny transformers with random weights, saved as `transformers` saves them, and parts to inspect."""

import json

import numpy as np
from PIL import Image
from safetensors.numpy import save_file


def write_dinov2(folder, width=32, depth=2, patch=8):
    """Its blocks change little, so that a patch's token still tells its pixels."""
    random = np.random.default_rng(0)
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 17, width),
    }
    layers, norms = (
        {"embeddings.patch_embeddings.projection": (width, 3, patch, patch)},
        ["layernorm"],
    )
    for block in (f"encoder.layer.{number}" for number in range(depth)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.mlp.fc1": (2 * width, width), f"{block}.mlp.fc2": (width, 2 * width)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
        norms += [f"{block}.norm1", f"{block}.norm2"]
    arrays = {name: random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    for name, shape in layers.items():
        arrays[f"{name}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        arrays[f"{name}.bias"] = random.normal(0, 0.5, shape[0])
    for name in norms:
        arrays |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    folder.mkdir(exist_ok=True)
    save_file(
        {name: np.float32(array) for name, array in arrays.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text(
        json.dumps({"model_type": "dinov2", "num_attention_heads": 2})
    )
    return folder


def write_parts(folder, counts, seed, size=(96, 64), mark=12):
    """Grey parts. A `red` or `blue` one has a mark the size of a patch, and a mask beside the photos shows it."""
    random = np.random.default_rng(seed)
    for name, count in counts.items():
        for number in range(count):
            image = random.integers(110, 140, (*size[::-1], 1), np.uint8).repeat(3, axis=2)
            mask = np.zeros(size[::-1], np.uint8)
            if name != "good":
                left, top = (random.integers(0, length - mark + 1) for length in size)
                mask[top : top + mark, left : left + mark] = 255
                image[mask > 0] = (255, 0, 0) if name == "red" else (0, 0, 255)
            for kind, pixels in {"photos": image, "masks": mask}.items():
                (folder / kind / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / kind / name / f"{seed}_{number}.png")
    return folder / "photos"
