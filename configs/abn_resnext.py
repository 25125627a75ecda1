"""The Bayesian ResNeXt-29 8x64d ABN on the ABN authors' CIFAR-100 recipe. It needs a GPU or TPU.

python train.py --config configs/abn_resnext.py
"""

from babn_jax.config import Config, Data, Model, Train

config = Config(
    model=Model(backbone="resnext", depth=29, width=8),
    data=Data(sources=("cifar100",), calibration=0.02, certification=0.02),
    train=Train(epochs=300, weight_decay=5e-4, positive_map=False),
)
