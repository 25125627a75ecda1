"""The Bayesian WRN-28-10 ABN on the ABN authors' CIFAR-100 recipe. It needs a GPU or TPU.

python train.py --config configs/abn_wide_resnet.py
"""

from babn_jax.config import Config, Data, Model, Train

config = Config(
    model=Model(backbone="wide_resnet", depth=28, width=10, dropout_sites="everywhere"),
    data=Data(sources=("cifar100",), calibration=0.02, certification=0.02),
    train=Train(
        epochs=200,
        weight_decay=5e-4,
        milestones=(60 / 200, 120 / 200, 160 / 200),
        milestone_factor=0.2,
        positive_map=False,
    ),
)
