"""End-to-end tests of the bridge and the default model against the simulator, with recorded speech."""

import signal
from math import degrees, radians

import pytest

from tests.support.waiting import wait_until
from tonewise import Recognizer, TonewiseError
from tonewise.apps.robot.simulator import SimulatedSpeaker

# None of these can make a robot stand, walk, record, or change Autonomous Life's state.
ALLOWED_METHODS = {
    "ALAudioDevice": "setClientPreferences subscribe unsubscribe",
    "ALAutonomousLife": "getAutonomousAbilityEnabled setAutonomousAbilityEnabled",
    "ALFaceDetection": "subscribe unsubscribe",
    "ALLeds": "listGroup getIntensity setIntensity fadeRGB",
    "ALMemory": "subscriber getData",
    "ALMotion": "getAngles setAngles getStiffnesses setStiffnesses",
    "ALSonar": "subscribe unsubscribe",
    "ALSoundLocalization": "subscribe unsubscribe",
    "ALTextToSpeech": "say stopAll",
}


def get_head_yaw_deg(nao, pose_index=-1):
    return degrees(nao.get_poses("HeadYaw")[pose_index]["HeadYaw"])


def test_turns_reacts_and_restores_state(start_simulator, start_bridge, clip_paths):
    nao = start_simulator()
    bridge = start_bridge(nao, "cooldown_s = 0")  # Then only muting prevents reactions to its own speech.
    assert not any(nao.get_state()["abilities"].values())

    angry = bridge.play_clip(nao, clip_paths["angry"], SimulatedSpeaker(yaw_deg=45, name=r"Zoë\pau=900\^"))
    assert (angry["emotion"], angry["reaction"], angry["gesture"]) == ("angry", "angry", "spread_hands")
    assert (angry["speaker"], angry["distance_m"]) == ("Zoë pau=900", 0.7)
    assert angry["located_by"] == ["sound", "sonar", "face"]
    # Sound localization has an error of 7 degrees, which face detection then corrects.
    assert get_head_yaw_deg(nao, 0) == pytest.approx(52)
    assert get_head_yaw_deg(nao) == pytest.approx(45) == angry["direction_deg"]
    gesture_pose = nao.get_poses("LShoulderRoll")[0]
    assert gesture_pose["LShoulderRoll"] == -gesture_pose["RShoulderRoll"] == pytest.approx(radians(20))
    wait_until(lambda: nao.get_logged_values("said") and not nao.get_state()["stiffnesses"]["LShoulderRoll"])
    assert nao.get_state()["leds"] == nao.initial_state["leds"]

    sad = bridge.play_clip(nao, clip_paths["sad"], SimulatedSpeaker(yaw_deg=-70, pitch_deg=-33, name=""))
    assert (sad["reaction"], sad["speaker"], sad["distance_m"]) == ("sad", None, None)
    assert get_head_yaw_deg(nao) == pytest.approx(-70)
    assert -24.64 < degrees(nao.get_poses("HeadYaw")[-1]["HeadPitch"]) < -18.91  # The limit at that yaw.
    bridge.finish_input()

    assert bridge.events == [angry, sad]
    assert nao.get_logged_values("said") == ["I am listening, Zoë pau=900.", "Are you all right?"]
    assert [call[1] for call in nao.get_calls("ALLeds.fadeRGB")] == [0x00FFFF, 0x0000FF]
    assert all(speed <= 0.2 for *_, speed in nao.get_calls("ALMotion.setAngles"))
    for name in nao.get_logged_values("call"):
        service, method = name.split(".")
        assert method in ALLOWED_METHODS[service].split()
    rejected_calls = nao.get_logged_values("rejected")
    assert rejected_calls and all(name.endswith(".unsubscribe") for name in rejected_calls)
    assert len(bridge.notices) == 1
    nao.assert_restored()


def test_ignores_audio_during_speech_of_other_client(
    start_simulator, start_bridge, clip_paths, connect_client, save_model_with_card
):
    nao = start_simulator()
    # A short maximum duration produces spans even without a pause.
    bridge = start_bridge(nao, recognizer=Recognizer(save_model_with_card(max_window_s=1)))
    tts = connect_client(nao).service("ALTextToSpeech")
    tts.say("A long announcement. " * 20, _async=True)
    wait_until(lambda: nao.get_state()["speaking"])
    nao.play_recording(clip_paths["angry"])
    wait_until(nao.playback_ended.is_set)
    bridge.finish_input()
    assert bridge.events == []
    assert nao.get_state()["speaking"], "the bridge must not stop another client's speech"


def test_uncertain_span_selects_listening_and_starts_cooldown(
    start_simulator, start_bridge, clip_paths, save_model_with_card
):
    nao = start_simulator()
    bridge = start_bridge(nao, "cooldown_s = 60", recognizer=Recognizer(save_model_with_card(threshold=1.1)))
    first = bridge.play_clip(nao, clip_paths["angry"], SimulatedSpeaker(yaw_deg=160))
    second = bridge.play_clip(nao, clip_paths["angry"])
    bridge.finish_input()
    assert (first["reaction"], first["gesture"], first["said"]) == ("listening", None, None)
    assert get_head_yaw_deg(nao, 0) == pytest.approx(119.5)
    assert second["skipped"] == "cool-down" and "reaction" not in second
    assert len(nao.get_calls("ALLeds.fadeRGB")) == 1
    assert not nao.get_poses("RHand") and not nao.get_logged_values("said")


def test_skips_reaction_during_ongoing_speech(
    start_simulator, start_bridge, clip_paths, save_model_with_card
):
    nao = start_simulator()
    recognizer = Recognizer(save_model_with_card(max_window_s=1.8, threshold=0))
    bridge = start_bridge(nao, recognizer=recognizer, use_arms=False)
    nao.play_recording(clip_paths["angry"])
    bridge.wait_until(lambda: any("reaction" in event for event in bridge.events))
    bridge.request_stop()
    assert [event.get("skipped") for event in bridge.events] == ["the speaker goes on", None]
    assert bridge.events[1]["said"] and not nao.get_poses("RHand")


def test_reconnects_after_robot_restart(start_simulator, start_bridge, clip_paths):
    nao = start_simulator()
    bridge = start_bridge(nao)
    bridge.play_clip(nao, clip_paths["angry"])
    nao.close()
    bridge.wait_for_notice("retrying in 1 s")  # The backoff has doubled.
    restarted_nao = start_simulator(port=nao.address.port)
    bridge.wait_for_notice("listening", 2)
    event = bridge.play_clip(restarted_nao, clip_paths["sad"], SimulatedSpeaker(yaw_deg=-20))
    assert event["reaction"] == "sad"
    assert get_head_yaw_deg(restarted_nao) == pytest.approx(-20)
    bridge.request_stop()
    restarted_nao.assert_restored()


def test_restores_state_after_connection_timeout(start_simulator, start_bridge, clip_paths):
    nao = start_simulator()
    bridge = start_bridge(nao, timeout_s=2)
    bridge.play_clip(nao, clip_paths["angry"])
    nao.process.send_signal(signal.SIGSTOP)
    bridge.wait_for_notice("no response for 2 s")
    nao.process.send_signal(signal.SIGCONT)
    bridge.wait_for_notice("listening", 2)
    assert len(nao.get_state()["subscribers"]["ALAudioDevice"]) == 1
    bridge.request_stop()
    nao.assert_restored()


def test_raises_if_state_cannot_be_restored(start_simulator, start_bridge):
    nao = start_simulator()
    bridge = start_bridge(nao)
    nao.close()
    bridge.wait_for_notice("retrying")
    with pytest.raises(TonewiseError, match="not restored"):
        bridge.request_stop()


def test_tolerates_missing_and_late_services(start_simulator, start_bridge, clip_paths):
    nao = start_simulator(
        missing_services=["ALSoundLocalization", "ALFaceDetection", "ALLeds", "ALAutonomousLife"]
    )
    bridge = start_bridge(nao)
    assert not nao.get_state()["abilities"]["BasicAwareness"]  # Through the NAOqi 2.1 fallback.
    event = bridge.play_clip(nao, clip_paths["angry"], SimulatedSpeaker(yaw_deg=-30, distance_m=0.25))
    assert (event["reaction"], event["located_by"], event["said"]) == ("angry", ["sonar"], "I am listening.")
    assert get_head_yaw_deg(nao) == pytest.approx(-25)
    assert event["gesture"] is None and not nao.get_poses("RHand"), "the speaker is too close for a gesture"
    for feature in ["sound localization", "face detection", "eye colors"]:
        assert sum(f"without {feature}" in notice for notice in bridge.notices) == 1

    nao.send_command("start_service", "ALFaceDetection")
    bridge.wait_for_notice("listening", 2)
    assert nao.get_state()["subscribers"]["ALFaceDetection"]
    bridge.request_stop()
    nao.initial_state["services"].append("ALFaceDetection")
    nao.assert_restored()


def test_reports_audio_timeout(start_simulator, start_bridge):
    nao = start_simulator()
    nao.send_command("set_muted", True)
    bridge = start_bridge(nao, timeout_s=2, pause_abilities=False)
    bridge.wait_for_notice("no audio for 2 s; the robot must be able to reach tcp://127.0.0.1:")
    assert not nao.get_calls("ALAutonomousLife.setAutonomousAbilityEnabled")


def test_exposes_one_method_on_one_interface(start_simulator, start_bridge, connect_client):
    nao = start_simulator()
    start_bridge(nao)
    client = connect_client(nao)
    [service] = [service for service in client.services() if service["name"].startswith("Tonewise")]
    assert all(url.startswith("tcp://127.0.0.1:") for url in service["endpoints"] if "://" in url)
    methods = client.service(service["name"]).metaObject()["methods"]
    assert [method["name"] for uid, method in methods.items() if uid >= 100] == ["processRemote"]
