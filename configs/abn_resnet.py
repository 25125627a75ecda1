"""The paper's experiment, as we read it: the Bayesian ResNet-110 ABN on CIFAR-100.

    python train.py --config configs/abn_resnet.py

It trains on all 50,000 images and keeps the last epoch's weights. It needs a GPU or TPU.
Add --config.model.dropout_rate=0 for the ABN, and --config.model.attention=False for the ResNet.
"""

from babn_jax.config import Config, Data, Model, Predict, Train

config = Config(
    model=Model(backbone="resnet", depth=110, dropout_rate=0.3),
    data=Data(sources=("cifar100",)),
    train=Train(
        epochs=300,
        batch_size=128,
        optimizer="sgd",
        learning_rate=0.1,
        weight_decay=1e-4,
        milestones=(150 / 300, 225 / 300),
        positive_map=False,
    ),
    predict=Predict(samples=50, rule="entropy"),
)
