"""The docs' examples run and their links resolve. The server's examples are in tests/apps/server."""

import re
import shlex
import shutil
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.apps.cli.conftest import run  # noqa: F401
from tests.support.audio import encode_audio, read_emodb_clip
from tests.support.paths import REPOSITORY_ROOT
from tonewise.runtime.models.registry import get_model_path

PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))]
RUNNABLE_PAGES = "README analyze archives corpora evaluation features model-file python training".split()
EXTERNAL_RESOURCE_ARGUMENTS = {"listen", "serve", "--cluster"}


def read_code_blocks(page):
    matches = re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [(language, dedent(text)) for language, text in matches]


def parse_commands(text):
    lines = re.findall(r"^tonewise ([^>\n]*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(scope="module")
def example_directory(data, tmp_path_factory):
    """Every file that the examples name."""
    directory = tmp_path_factory.mktemp("files")

    def write_file(name, content):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)

    for name in "call.mp3 new-call.mp3 clip.wav talk.mp4 clips/a.wav diary/a.wav".split():
        write_file(name, encode_audio(read_emodb_clip(data, "03a01Wa")))
    for name in "hello1.wav hello2.wav agent.wav".split():
        write_file(name, encode_audio(read_emodb_clip(data, "03b03Nb")))
    write_file("talk.srt", b"1\n00:00:00,000 --> 00:00:01,500\nHello\n")
    for name in ("model.onnx", "mine.onnx"):
        write_file(name, get_model_path().read_bytes())
    write_file("examples/my_recipe.py", (REPOSITORY_ROOT / "examples/my_recipe.py").read_bytes())

    clips = sorted(data.glob("emodb/wav/0[38]a0[24][WN]?.flac"))
    for corpus in ("calls", "corpus", "path/to/corpus", "emodb"):
        for clip in clips:
            write_file(f"{corpus}/{clip.name}", clip.read_bytes())
    write_file(
        "turns.rttm", "".join(f"SPEAKER {clip.stem} 1 0 1 <NA> <NA> agent\n" for clip in clips).encode()
    )
    for clip in data.glob("ravdess/**/03-01-0?-01-01-01-0[12].*"):
        for corpus in ("ravdess", "path/to/ravdess"):
            write_file(f"{corpus}/{clip.name}", clip.read_bytes())
    return directory


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem in RUNNABLE_PAGES], ids=lambda page: page.name
)
def test_examples_run(page, example_directory, run, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tonewise.training.trainer.get_cpu_quota", lambda: 1)
    monkeypatch.setattr(
        "tonewise.training.feature_cache.get_cache_directory",
        lambda: example_directory.with_name("docs-cache"),
    )
    shutil.copytree(example_directory, tmp_path, dirs_exist_ok=True)
    assert any(language == "python" or parse_commands(text) for language, text in read_code_blocks(page))
    for language, text in read_code_blocks(page):
        if language == "python":
            exec(text, {})
        for arguments in filter(EXTERNAL_RESOURCE_ARGUMENTS.isdisjoint, parse_commands(text)):
            result = run("", *arguments)
            assert result.status == 0, (arguments, result.stderr_lines)


def test_documented_options_exist(run):  # noqa: F811
    commands = [
        arguments
        for page in PAGES
        for _, text in read_code_blocks(page)
        for arguments in parse_commands(text)
    ]
    assert commands
    assert [arguments for arguments in commands if run("", *arguments, "--help").status] == []


def test_benchmark_mp3_has_requested_duration(data, tmp_path):
    script = """if True:
        import sys, pathlib, common, workloads
        workloads.BUILD_DIRECTORY = pathlib.Path(sys.argv[2])
        print(workloads.make_mp3(common.find_emodb_clips(sys.argv[1]), 1)[1])"""
    output = subprocess.check_output(
        [sys.executable, "-c", script, data, tmp_path], cwd=REPOSITORY_ROOT / "benchmarks"
    )
    assert float(output) == pytest.approx(60, abs=1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
