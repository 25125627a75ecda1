import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from helpers import TINY, weights
from helpers import babn as command

import babn_jax as babn
from babn_jax.data.examples import Examples
from babn_jax.models.abn import parameter_roles
from babn_jax.tasks.pictures import job as jobs
from babn_jax.tasks.pictures import step as steps
from babn_jax.tasks.pictures.forward import image_forward
from babn_jax.tasks.pictures.step import picture_step
from babn_jax.training.optimizers import build_optimizer
from babn_jax.xla.arithmetic import Arithmetic

KEY = jax.random.key(0)


def test_a_job_grows_the_resolution_and_ends_without_jitter(monkeypatch):
    def reporting(config, resolution, early):
        return lambda key, batch: batch._replace(
            inputs=jnp.array([resolution, early * config.train.jitter])
        )

    monkeypatch.setattr(steps, "augmentation", reporting)
    monkeypatch.setattr(
        steps, "train_step", lambda *_: lambda state, batch, key: (state, batch.inputs)
    )
    config = babn.Config().replace(
        {"train.epochs": 20, "train.jitter": 0.5, "train.resolutions": (8, 16)}
    )
    examples = Examples(np.zeros((8, 16, 16, 3), np.uint8), np.zeros(8, np.int32))
    model = babn.build_classifier(config.model, 2)
    job = jobs.picture_job(config, model, {"params": {}}, examples, babn.classification_loss)
    seen = [
        call(job.state._replace(step=jnp.int32(n), opt_state=()))[1].tolist()
        for n, call in enumerate(job.calls(0))
    ]
    assert seen == [[8, 0.5]] * 10 + [[16, 0.5]] * 7 + [[16, 0]] * 3
    assert job.work(20) / job.work(10) == pytest.approx(1 + 2**1.5)
    assert job.work(5) / job.work(10) == pytest.approx(0.5)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("preset", ["abn_resnet", "quickstart", "pictures"])
def test_the_step_and_the_predictor_lower_for_accelerators(preset, platform):
    config = babn.load_config(preset).replace({"model.depth": 8, "model.widths": (12, 24, 12)})
    if preset == "pictures":
        config = config.replace(
            {"model.depth": 2, "model.widths": (12, 24), "model.tuned_blocks": 1}
        )
    model, half = babn.build_classifier(config.model, 10), Arithmetic(bfloat16=True)
    images, rows = np.zeros((4, 32, 32, 3), np.uint8), np.arange(4)
    variables = jax.eval_shape(model.init, KEY, np.float32(images))
    roles = parameter_roles(model, flatten_dict(variables["params"], sep="/"))
    optimizer = build_optimizer(config.train, 10, roles)
    state = jax.eval_shape(lambda variables: babn.init_state(variables, optimizer), variables)
    step = babn.with_resident_data(
        picture_step(babn.classification_loss(model, 0.0, half), optimizer, config, 32, 10)
    )
    forward = image_forward(model, config, half)
    sample = babn.monte_carlo(lambda key, variables, images: forward(variables, images), 50)

    def predict(*arguments):
        outputs = sample(*arguments)
        return babn.select_branch(*(babn.decompose(logits).probs for logits in outputs[:2])).probs

    def loss(*arguments):
        new_state, metrics = step(*arguments)
        return jax.tree.leaves(new_state), metrics

    for function, arguments in [
        (loss, (state, babn.Batch(images, rows, rows, rows), KEY)),
        (predict, (KEY, variables, images)),
    ]:
        exported = jax.export.export(jax.jit(function), platforms=[platform])(*arguments)
        assert exported.platforms == (platform,) and "bf16" in exported.mlir_module()


def test_streaming_from_disk_trains_the_same_weights(picture_run, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_RESIDENT_PICTURE_BYTES", 0)
    assert command("train", *TINY, "--data", pictures, "--workdir", tmp_path) == 0
    np.testing.assert_equal(weights(tmp_path), weights(picture_run))
