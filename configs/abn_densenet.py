"""The Bayesian DenseNet-BC-100-12 ABN on the ABN authors' CIFAR-100 recipe. It needs a GPU or TPU.

python train.py --config configs/abn_densenet.py
"""

from babn_jax.config import Config, Data, Model, Train

config = Config(
    model=Model(backbone="densenet", depth=100, width=12),
    data=Data(sources=("cifar100",), calibration=0.02, certification=0.02),
    train=Train(epochs=300, batch_size=64, positive_map=False),
)
