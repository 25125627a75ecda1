"""A noisy sine with a gap, on which aleatoric and epistemic uncertainty come apart.

python train.py --config configs/regression_gap.py
python eval.py --workdir runs/regression_gap
"""

from babn_jax.config import Config, Data, Model, Predict, Train

config = Config(
    model=Model(
        backbone="mlp",
        widths=(64, 64),
        members=16,
        dropout_rate=0.0002,  # more would be a floor that no amount of data lowers
        activation="silu",
        input_gain=6,
    ),
    data=Data(sources=("gap",)),
    train=Train(
        epochs=None,
        steps=500,
        batch_size=512,
        optimizer="adamw",
        learning_rate=0.01,
        weight_decay=0.0,
        schedule="linear",
    ),
    predict=Predict(samples=100),
)
