"""Device selection, against a mock of PortAudio on Windows."""

import sys
from unittest.mock import Mock

import pytest

from tonewise import InputError
from tonewise.apps.cli.capture import open_microphone

HOST_APIS = ["MME", "Windows DirectSound", "Windows WASAPI", "Windows WDM-KS"]
ARRAY_NAME, USB_NAME = "Microphone Array (Realtek(R) Audio)", "Microphone (USB Sound Card)"
HEADSET_NAME = "Headset Microphone (Jabra Evolve Audio)"
DEVICES = [
    *((0, name[:31]) for name in (ARRAY_NAME, USB_NAME, HEADSET_NAME)),
    *((host_api, name) for host_api in (1, 2) for name in (ARRAY_NAME, USB_NAME, HEADSET_NAME)),
    (3, "Microphone Array 1 (Realtek HD Audio Mic input)"),
    (3, "Stereo Mix (Realtek HD Audio Stereo input)"),
    (3, USB_NAME),
]


@pytest.fixture
def sounddevice(monkeypatch):
    devices = [
        {"index": index, "name": name, "hostapi": api, "max_input_channels": 2, "default_samplerate": 48000}
        for index, (api, name) in enumerate(DEVICES)
    ]
    module = Mock(PortAudioError=RuntimeError)
    module.default.device = {"input": 0}
    module.query_devices = lambda index=None, kind=None: devices if kind is None else devices[index]
    module.query_hostapis = lambda index: {"name": HOST_APIS[index]}
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module


@pytest.mark.parametrize(
    ("query", "default_index", "expected_index"),
    [
        ("usb", 0, 1),
        ("usb", 6, 7),
        (USB_NAME, 0, 1),
        ("sound", 0, 1),  # Not every DirectSound device.
        ("REALTEK", 0, 0),
        (ARRAY_NAME, 0, 3),  # MME's name is truncated.
        ("usb wasapi", 0, 7),
        (f"{USB_NAME}, Windows WDM-KS", 0, 11),
        ("stereo mix", 0, 10),
        ("8", 0, 8),
    ],
)
def test_opens_microphone_listed_under_several_host_apis(sounddevice, query, default_index, expected_index):
    sounddevice.default.device["input"] = default_index
    with open_microphone(query, None, 1):
        assert sounddevice.RawInputStream.call_args.args[2] == expected_index


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ("microphone", r"several microphones; use one of 0 \(.*, 1 \(.*, 2 \("),
        ("audio", r"several microphones; use one of 3 \(.*, 5 \("),
        ("kitchen", "'kitchen' matches no microphone"),
    ],
)
def test_rejects_ambiguous_or_unknown_name(sounddevice, query, expected_message):
    with pytest.raises(InputError, match=expected_message), open_microphone(query, None, 1):
        pass
