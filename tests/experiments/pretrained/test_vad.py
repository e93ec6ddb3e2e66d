from pathlib import Path

from tests.support.audio import read_manifest
from tonewise.experiments.pretrained import vad
from tonewise.experiments.pretrained.vad import DEFAULT_VAD_CONFIG, VadConfig


def test_default_config_selects_training_speakers_only(data):
    assert set(DEFAULT_VAD_CONFIG.corpus_weights).isdisjoint(
        {"ravdess", "nemo", "emotale", "korean", "coraa"}
    )
    for corpus in ("calls", "learners"):
        clips = vad.select_training_clips(data, corpus, DEFAULT_VAD_CONFIG)
        held_out_speakers = {
            row["speaker"] for row in read_manifest(data / corpus) if row["split"] != "train"
        }
        assert clips and held_out_speakers and held_out_speakers.isdisjoint(clip.speaker for clip in clips)
        assert "[noise]" not in {clip.extra.get("text") for clip in clips}


def test_selects_training_music_only(data):
    assert [path.stem for path in vad.list_training_music(data)] == list("345678")


def test_build_passes_weighted_pools_to_training(data, monkeypatch):
    calls = []
    monkeypatch.setattr(vad, "train_vad", lambda *arguments, **options: calls.append((*arguments, options)))
    for name in ("list_noise_paths", "list_rir_paths", "list_training_music"):
        list_paths = getattr(vad, name)
        monkeypatch.setattr(vad, name, lambda *arguments, list_paths=list_paths: list_paths(*arguments)[-1:])
    config = VadConfig(corpus_weights={"emodb": 1, "calls": 2}, max_clips_per_corpus=6, step_count=7)
    vad.build_vad(data, config, output_path=Path("vad.onnx"))
    [(sources, output_path, options)] = calls
    assert list(map(len, sources.speech_pools)) == [6, 5, 5]  # One turn is under MIN_CLIP_SAMPLES.
    assert 0 < len(sources.high_arousal_clips) < 6
    assert (len(sources.noises), len(sources.music), len(sources.rirs)) == (1, 1, 1)
    assert (output_path, options["step_count"]) == (Path("vad.onnx"), 7)
