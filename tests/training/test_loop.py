"""Signal handling, SLURM isolation and resumption, where the loop overrides Lightning's defaults."""

import signal

import pytest
import torch

from tests.support.trainers import make_trainer
from tonewise.training import loop


@pytest.mark.parametrize(
    ("signal_number", "exception_class", "exception_args"),
    [(signal.SIGINT, KeyboardInterrupt, ()), (signal.SIGTERM, SystemExit, (143,))],
)
def test_propagates_termination_signal(corpus, signal_number, exception_class, exception_args):
    trainer, handler = make_trainer(corpus, epochs=3), signal.getsignal(signal_number)
    trainer.progress = lambda task, *_: task == "Training" and signal.raise_signal(signal_number)
    with pytest.raises(exception_class) as error:
        trainer.fit(range(48))
    assert (error.value.args, signal.getsignal(signal_number)) == (exception_args, handler)


def test_fixed_step_module_runs_every_step_once(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "STEPS_PER_EPOCH", 3)
    step_indices, parameter = [], torch.nn.Parameter(torch.ones(()))

    class RecordingModule(loop.FixedStepModule):
        task = "Training"

        def configure_optimizers(self):
            return torch.optim.SGD([parameter])

        def training_step(self, step_index):
            step_indices.append(step_index)
            return parameter.square()

    loop.run_training(RecordingModule(10, lambda *_: None), checkpoint_path=tmp_path / "run.ckpt")
    assert step_indices == list(range(10))


def test_ignores_unrelated_slurm_checkpoint(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another project's checkpoint")
    assert len(make_trainer(corpus, epochs=1).fit(range(48)).curve) == 1


@pytest.mark.parametrize(("schedule", "validation_share"), [("cosine", 0), ("step", 0.3), ("plateau", 0.3)])
def test_resumes_learning_rate_schedule(corpus, monkeypatch, schedule, validation_share):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    trainer = make_trainer(
        corpus,
        epochs=8,
        patience=0,
        learning_rate=0.1,
        schedule=schedule,
        decay_epochs=1,
        validation_share=validation_share,
    )
    expected, positions = trainer.fit(range(24)), []

    def interrupt_fifth_epoch(task, completed_epochs, total):
        if completed_epochs > 4:
            raise KeyboardInterrupt

    trainer.progress = interrupt_fifth_epoch
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(range(24))
    trainer.progress = lambda task, completed_epochs, total: positions.append(completed_epochs)
    resumed = trainer.fit(range(24))
    assert positions[0] > 4 and resumed.curve == expected.curve
    torch.testing.assert_close(resumed.network.state_dict(), expected.network.state_dict(), rtol=0, atol=0)
