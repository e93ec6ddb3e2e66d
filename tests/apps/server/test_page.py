import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.apps.server.conftest import TOKEN
from tests.support.speech import EMOTIONS, encode_wav, load_utterances, strip_source_fields
from tonewise import Recognizer, Span
from tonewise.runtime.formats import FORMATS
from tonewise.runtime.inference.analysis import Analysis

MARKUP = "<img src=x onerror=alert(1)><!--<script>"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-sync",
    "--disable-component-update",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(data, tmp_path_factory):
    """Chromium, whose fake microphone plays a neutral utterance, an angry one, and then silence."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    microphone_path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    microphone_path.write_bytes(encode_wav(np.pad(load_utterances(data, "03a02Nc", "03a01Wa"), (8000, 0))))
    with sync_playwright() as playwright:
        flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={microphone_path}%noloop"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Fails the test on any script error, and on any Content Security Policy violation."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert errors == []


def upload_file(page, audio, name="call.wav", selector="#file-input"):
    expect(page.locator("#file-button")).to_be_visible()
    expect(page.locator("#file-button")).to_be_enabled()
    page.set_input_files(selector, {"name": name, "mimeType": "application/octet-stream", "buffer": audio})


def download_format(page, name):
    with page.expect_download() as download_info:
        page.get_by_label(f"Download {name}", exact=True).click()
    return download_info.value


def click_timeline(page, fraction):
    timeline = page.locator(".timeline")
    timeline.click(position={"x": fraction * timeline.bounding_box()["width"], "y": 90})


def get_audio_property(page, name):
    return page.locator("audio").evaluate(f"audio => audio.{name}")


def open_offline_viewer(page, path, *spans, duration_s=10):
    analysis = Analysis("synthetic.wav", "synthetic", spans, duration_s)
    path.write_text("".join(FORMATS["html"].format_spans([analysis], EMOTIONS)), encoding="utf-8")
    page.goto(path.as_uri())


def test_upload_playback_and_download(page, server, call_samples, expected_spans):
    page.goto(server.url)
    upload_file(page, encode_wav(call_samples), f"{MARKUP}.wav")
    expect(page.locator(".emotion")).to_have_text(EMOTIONS)
    expect(page.locator(".title h2")).to_have_text(f"{MARKUP}.wav")
    assert page.locator("img").count() == 0
    expect(page.locator(".distributions button").first).to_have_text(re.compile(r"angry\d\d%"))

    sad_span = expected_spans[2]
    click_timeline(page, (sad_span["start"] + 1) / (len(call_samples) / 16000))
    expect(page.locator(".bar").first).to_have_text(f"sad{sad_span['confidence']:.0%}")
    expect(page.get_by_label("Pause")).to_be_visible()
    assert sad_span["start"] <= get_audio_property(page, "currentTime") + 0.001
    expect(page.get_by_label("Play", exact=True)).to_be_visible()
    assert get_audio_property(page, "currentTime") == pytest.approx(sad_span["end"], abs=0.4)

    for name, output_format in FORMATS.items():
        file = download_format(page, name)
        assert file.suggested_filename.endswith(output_format.suffix)
        assert (
            file.path().read_bytes()
            == server.analyze(encode_wav(call_samples), name=f"{MARKUP}.wav", format=name).content
        )


def test_options_and_dropped_invalid_file(page, server, call_samples):
    page.goto(server.url)
    upload_file(page, encode_wav(call_samples, 0 * call_samples))
    expect(page.locator(".emotion")).to_have_text(EMOTIONS)
    page.click("#options-button")
    page.check("#split-channels")
    expect(page.locator(".track p")).to_have_text([re.compile("channel 0.* of speech"), "channel 1no speech"])
    page.uncheck("#split-channels")
    turns = [
        {"start": 0, "end": 2.2, "speaker": "ann", "text": f"</script>{MARKUP}"},
        {"start": 2.4, "end": 6, "speaker": MARKUP},
    ]
    upload_file(page, json.dumps(turns).encode(), "turns.json", "#turns-input")
    expect(page.locator(".transcript")).to_have_text([f"ann: </script>{MARKUP}", MARKUP])
    page.get_by_label("happy").uncheck()
    expect(page.locator(".bar:not(.dimension)")).to_have_count(6)

    expect(page.locator("#file-button")).to_be_enabled()
    data_transfer = page.evaluate_handle("() => new DataTransfer()")
    data_transfer.evaluate("(drop, name) => drop.items.add(new File([], name))", MARKUP)
    page.dispatch_event("body", "drop", {"dataTransfer": data_transfer})
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}: the file is empty")
    assert page.locator("img").count() == 0


def test_microphone_stream_with_token(page, authenticated_server):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    page.goto(authenticated_server.url)
    for token in ("wrong", TOKEN):
        page.fill("#token", token)
        page.press("#token", "Enter")
        expect(page.locator("#error")).to_have_text("" if token == TOKEN else re.compile("token is invalid"))
    page.click("#speak-button")
    page.wait_for_selector(".live .prediction:has-text('provisional')")
    expect(page.locator(".live .emotion")).to_have_text(["neutral", "angry"])
    page.click("#speak-button")
    expect(page.locator(".title h2")).to_have_text("microphone.wav")
    expect(page.locator(".emotion")).to_have_text(["neutral", "angry"])
    assert all(f"127.0.0.1:{authenticated_server.port}/" in url and "token" not in url for url in urls)


def test_record_and_remove_baseline(page, server, call_samples, expected_spans):
    page.goto(server.url)
    page.click("#options-button")
    page.click("#baseline-button")
    page.wait_for_selector("#status:has-text('5 s remaining')")
    page.click("#baseline-button")
    expect(page.locator("#status")).to_have_text("Your baseline is ready.")
    upload_file(page, encode_wav(call_samples))
    assert (
        strip_source_fields(json.loads(download_format(page, "json").path().read_text())["spans"])
        != expected_spans
    )
    page.click("text=Remove the baseline")
    expect(page.locator("#status")).to_have_text("3 spans")
    assert (
        strip_source_fields(json.loads(download_format(page, "json").path().read_text())["spans"])
        == expected_spans
    )


def test_hides_baseline_option_if_unsupported(page, server, monkeypatch):
    monkeypatch.setattr(Recognizer, "takes_baseline", False)
    page.goto(server.url)
    page.click("#options-button")
    expect(page.locator("#options legend:visible")).to_have_text(["Speakers", "Classes"])


def test_keyboard_navigation_in_narrow_viewport(page, server, call_samples):
    page.set_viewport_size({"width": 340, "height": 640})
    # Playwright enables dialog interception asynchronously, so a late first listener races with the key.
    page.on("filechooser", lambda _: None)
    page.goto(server.url)
    expect(page.locator("#file-button")).to_be_enabled()
    expect(page.locator("#file-button")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
    chooser.value.set_files(
        {"name": "long" * 30, "mimeType": "audio/wav", "buffer": encode_wav(call_samples)}
    )
    expect(page.locator(".prediction")).to_have_text("neutral")
    for key in ["Tab"] * 7 + ["ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator(".timeline")).to_be_focused()
    expect(page.locator("[aria-selected=true] .emotion")).to_have_text("angry")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Pause")).to_be_visible()
    page.click("#options-button")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_analyze_writes_standalone_html(page, call_samples, tmp_path):
    (tmp_path / f"{MARKUP}.wav").write_bytes(encode_wav(call_samples[:40_000]))
    command = [sys.executable, "-m", "tonewise", "analyze", "-", f"{MARKUP}.wav", "-o", "report.html"]
    subprocess.run(command, input=encode_wav(call_samples), cwd=tmp_path, check=True)
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".emotion")).to_have_text(EMOTIONS)
    page.click("li >> text=angry")
    expect(page.get_by_label("Pause")).to_be_visible()
    page.select_option("select", label=f"{MARKUP}.wav")
    expect(page.locator(".emotion")).to_have_text(["neutral"])
    assert {url.split(":")[0] for url in urls} <= {"file", "blob"}


def test_uncertainty_is_visible_without_color(page, tmp_path):
    spans = [
        Span(start, start + 4, "sad", 0.5, uncertain, {"sad": 0.5})
        for start, uncertain in ((0.5, False), (5.5, True))
    ]
    open_offline_viewer(page, tmp_path / "viewer.html", *spans)
    expect(page.locator(".emotion")).to_have_text(["sad", "sad?"])
    page.wait_for_selector(".timeline[width]")
    count_values_script = """(canvas, fraction) =>
        new Set(canvas.getContext("2d").getImageData(fraction * canvas.width, 70, 40, 1).data).size"""
    solid, hatched = (
        page.locator(".timeline").evaluate(count_values_script, fraction) for fraction in (0.2, 0.7)
    )
    assert solid <= 4 < hatched


def test_zoom_pan_and_filter_long_recording(page, tmp_path):
    spans = [Span(start, start + 2.9, EMOTIONS[start // 3 % 3], 1, False, {}) for start in range(0, 7200, 3)]
    open_offline_viewer(page, tmp_path / "viewer.html", *spans, duration_s=7200)
    for _ in range(8):  # Zooms to a 28 s viewport.
        page.locator(".timeline").press("+")
    overview = page.locator(".overview").bounding_box()
    page.mouse.click(overview["x"] + overview["width"] / 2, overview["y"] + 5)
    click_timeline(page, 0.55)
    expect(page.locator(".details .caption")).to_contain_text("1:00:00.0 ")
    left, width = overview["x"], overview["width"]
    page.mouse.move(left + 0.9 * width, overview["y"] - 40)
    page.mouse.down(), page.mouse.move(left + 0.4 * width, overview["y"] - 40), page.mouse.up()
    click_timeline(page, 0.55)
    expect(page.locator(".details .caption")).to_contain_text("1:00:15.0 ")
    page.click(".distributions button[value=sad]")
    expect(page.locator("li:not([hidden])")).to_have_count(800)


def test_shows_notice_when_splitting_mono(page, server, call_samples):
    page.goto(server.url)
    upload_file(page, encode_wav(call_samples), "call.wav")
    expect(page.locator("#status")).to_have_text("3 spans")
    page.click("#options-button")
    page.check("#split-channels")
    expect(page.locator("#status")).to_contain_text("The file has one channel")
