import pytest

from tests.support.waiting import wait_until


def test_enforces_audio_formats_and_joint_limits(start_simulator, connect_client):
    client = connect_client(start_simulator())
    for service, method, *arguments in [
        ("ALAudioDevice", "setClientPreferences", "test_client", 44100, 3, 0),
        ("ALAudioDevice", "setClientPreferences", "test_client", 16000, 0, 0),
        ("ALAudioDevice", "setClientPreferences", "test_client", 48000, 3, 0),
        ("ALAudioDevice", "subscribe", "unregistered"),
        ("ALMotion", "setAngles", ["HeadYaw"], [2.09], 0.1),
        ("ALMotion", "setAngles", ["HeadYaw", "HeadPitch"], [-1.527, 0.21], 0.1),
        ("ALMotion", "setAngles", ["RElbowRoll"], [-0.5], 0.1),
        ("ALMotion", "setAngles", ["LShoulderRoll"], [1.33], 0.1),
        ("ALMotion", "setAngles", ["HeadYaw"], [0.0], 1.5),
        ("ALMotion", "setStiffnesses", ["HeadYaw"], 1.1),
        ("ALLeds", "fadeRGB", "FaceLeds", 0x1000000, 0.0),
    ]:
        with pytest.raises(RuntimeError):
            getattr(client.service(service), method)(*arguments)

    motion = client.service("ALMotion")
    motion.setAngles(["HeadYaw", "HeadPitch"], [-1.527, 0.19], 1.0)
    assert motion.getAngles(["HeadYaw"], True) == [0], "a joint with zero stiffness must not move"
    assert client.service("ALMemory").getData("Device/SubDeviceList/US/Left/Sensor/Value") == 0


def test_defaults_to_four_channels_at_48_khz(qi, start_simulator, connect_client):
    buffers = []

    class Client:
        @qi.bind(qi.Void, [qi.Int32, qi.Int32, qi.Dynamic, qi.Buffer])
        def processRemote(self, channel_count, sample_count, timestamp, buffer):
            buffers.append((channel_count, sample_count, len(buffer)))

    client = connect_client(start_simulator())
    client.listen("tcp://127.0.0.1:0")
    client.registerService("test_client", Client())
    client.service("ALAudioDevice").subscribe("test_client")
    assert wait_until(lambda: buffers)[0] == (4, 4095, 4 * 4095 * 2)
