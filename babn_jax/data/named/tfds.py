"""Image classification sets from tensorflow-datasets."""

import importlib.util
import math

import numpy as np

from babn_jax.config import Data
from babn_jax.data.examples import Dataset, Examples, Use
from babn_jax.data.pictures.reading import fit_array
from babn_jax.errors import BabnError

_MAX_BYTES = 2**34


def read_tfds(name: str, data: Data) -> Dataset:
    """Read a data set that has `image` and `label` features, preparing it first if need be."""
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise BabnError(
            "A tfds: source needs this package installed with its extra 'tfds'."
        ) from None
    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise BabnError(f"tensorflow-datasets has no data set '{name}'.") from error
    if not builder.is_prepared():
        if importlib.util.find_spec("tensorflow") is None:
            raise BabnError(
                f"'{name}' is not prepared yet, and preparing it needs TensorFlow: "
                "install this package with its extra 'tfds-prepare'."
            )
        builder.download_and_prepare(file_format="array_record")
    if not {"image", "label"} <= set(builder.info.features):
        raise BabnError(
            f"'{name}' is not an image classification set: it lacks `image` or `label`."
        )
    if builder.info.splits.total_num_examples * math.prod(data.input_shape) > _MAX_BYTES:
        raise BabnError(
            f"'{name}' would take over 16 GiB of memory. Export it as class folders, which stream."
        )

    images, labels, uses = [], [], []
    for part, use in {"train": Use.TRAIN, "validation": Use.VALIDATION, "test": Use.TEST}.items():
        if part not in builder.info.splits:
            continue
        by_index = builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD
        if not by_index and importlib.util.find_spec("tensorflow") is None:
            raise BabnError(
                f"'{name}' is stored as TFRecord, which needs TensorFlow. Install the extra 'tfds-prepare'."
            )
        for record in (
            builder.as_data_source(part) if by_index else tfds.as_numpy(builder.as_dataset(part))
        ):
            if record["label"] >= 0:  # some test parts withhold their labels
                images.append(fit_array(record["image"], data).pixels)
                labels.append(record["label"])
                uses.append(use)
    examples = Examples(np.stack(images), np.array(labels, np.int32))
    return Dataset(examples, np.array(uses), tuple(builder.info.features["label"].names))
