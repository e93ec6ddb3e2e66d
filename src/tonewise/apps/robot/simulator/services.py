"""The NAOqi services that Tonewise uses. They reject values that a real robot would clamp or ignore."""

import threading
import time
from collections.abc import Callable
from itertools import count
from types import MethodType
from typing import Any

import qi

from tonewise.apps.robot.joints import get_joint_limits
from tonewise.apps.robot.localization import SONAR_KEYS
from tonewise.apps.robot.simulator.nao import SimulatedNao, log_record

CHARACTERS_PER_S = 15
SONAR_RANGE_M, NO_ECHO_M = (0.2, 0.8), 5.0
ALL_MICROPHONES = 0


def _check_argument(is_valid: bool, error_message: str) -> None:
    if not is_valid:
        raise ValueError(error_message)


class Service:
    def __init__(self, nao: SimulatedNao) -> None:
        self.nao = nao

    def ping(self) -> bool:
        return True


class Extractor(Service):
    """NAOqi's term for a service that is idle until it has a subscriber."""

    def subscribe(self, name: str) -> None:
        self.nao.subscribers[type(self).__name__][name] = None

    def unsubscribe(self, name: str) -> None:
        subscribers = self.nao.subscribers[type(self).__name__]
        _check_argument(name in subscribers, f"{name} is not subscribed")
        del subscribers[name]


class ALSoundLocalization(Extractor): ...


class ALFaceDetection(Extractor): ...


class ALSonar(Extractor): ...


class ALAudioDevice(Extractor):
    def __init__(self, nao: SimulatedNao) -> None:
        super().__init__(nao)
        self._preferences: dict[str, tuple[int, int]] = {}

    def setClientPreferences(self, name: str, sample_rate: int, microphones: int, deinterleaved: int) -> None:
        is_mono = sample_rate == 16_000 and microphones in (1, 2, 3, 4) and deinterleaved == 0
        is_multichannel = sample_rate == 48_000 and microphones == ALL_MICROPHONES and deinterleaved in (0, 1)
        _check_argument(
            is_mono or is_multichannel,
            "expected 16 kHz with one microphone or 48 kHz with all, "
            f"got {sample_rate=}, {microphones=}, {deinterleaved=}",
        )
        self._preferences[name] = (microphones, deinterleaved)

    def subscribe(self, name: str) -> None:
        client = self.nao.session.service(name)
        preferences = self._preferences.get(name, (ALL_MICROPHONES, 0))
        self.nao.subscribers["ALAudioDevice"][name] = (client.processRemote, *preferences)


class Subscriber:
    def __init__(self) -> None:
        self.signal = qi.Signal("(m)")


class ALMemory(Service):
    def subscriber(self, event: str) -> object:
        subscriber = Subscriber()
        self.nao.signals[event].append(subscriber.signal)
        return subscriber

    def getData(self, key: str) -> float:
        _check_argument(key in SONAR_KEYS, f"key must be one of {SONAR_KEYS}, got {key!r}")
        if not self.nao.subscribers["ALSonar"]:
            return 0.0
        speaker, (min_distance_m, max_distance_m) = self.nao.speaker, SONAR_RANGE_M
        is_in_cone = abs(speaker.yaw_deg - (25 if "Left" in key else -25)) <= 30
        if is_in_cone and speaker.distance_m <= max_distance_m:
            return max(speaker.distance_m, min_distance_m)
        return NO_ECHO_M


class ALMotion(Service):
    def getAngles(self, names: list[str], use_sensors: bool) -> list[float]:
        return [float(self.nao.joints[name].angle) for name in names]

    def setAngles(self, names: list[str], angles: list[float], speed_fraction: float) -> None:
        pose = dict(zip(names, angles, strict=True))
        _check_argument(0 < speed_fraction <= 1, f"speed_fraction must be in (0, 1], got {speed_fraction}")
        head_yaw = pose.get("HeadYaw", self.nao.joints["HeadYaw"].target)
        for name, angle in pose.items():
            minimum, maximum = get_joint_limits(name, head_yaw)
            _check_argument(
                minimum <= angle <= maximum, f"{name} must be in [{minimum:g}, {maximum:g}], got {angle}"
            )
        for name, angle in pose.items():
            self.nao.joints[name].set_target(angle, speed_fraction)

    def getStiffnesses(self, names: list[str]) -> list[float]:
        return [float(self.nao.joints[name].stiffness) for name in names]

    def setStiffnesses(self, names: list[str], values: float | list[float]) -> None:
        values = values if isinstance(values, list) else [values] * len(names)
        _check_argument(
            all(0 <= value <= 1 for value in values), f"stiffnesses must be in [0, 1], got {values}"
        )
        for name, value in zip(names, values, strict=True):
            self.nao.joints[name].set_stiffness(value)


class ALLeds(Service):
    def listGroup(self, group: str) -> list[str]:
        _check_argument(group == "FaceLeds", f"group must be 'FaceLeds', got {group!r}")
        return list(self.nao.leds)

    def getIntensity(self, led: str) -> float:
        return self.nao.leds[led]

    def setIntensity(self, led: str, intensity: float) -> None:
        _check_argument(led in self.nao.leds, f"led must be in the group 'FaceLeds', got {led!r}")
        _check_argument(0 <= intensity <= 1, f"intensity must be in [0, 1], got {intensity}")
        self.nao.leds[led] = intensity

    def fadeRGB(self, group: str, color: int, duration_s: float) -> None:
        components = dict(zip(("Red", "Green", "Blue"), color.to_bytes(3), strict=True))
        time.sleep(duration_s)
        for led in self.listGroup(group):
            self.nao.leds[led] = components[led.split("/")[2]] / 255


class ALTextToSpeech(Service):
    def __init__(self, nao: SimulatedNao) -> None:
        super().__init__(nao)
        self._speech_lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._utterance_ids = count(1)

    def say(self, text: str) -> None:
        utterance_id = next(self._utterance_ids)
        self.nao.raise_event("ALTextToSpeech/Status", [utterance_id, "enqueued"])
        with self._speech_lock:
            self._stop_requested.clear()
            self.nao.raise_event("ALTextToSpeech/Status", [utterance_id, "started"])
            self.nao.is_speaking = True
            stopped = self._stop_requested.wait(len(text) / CHARACTERS_PER_S)
            self.nao.is_speaking = False
            self.nao.raise_event("ALTextToSpeech/Status", [utterance_id, "stopped" if stopped else "done"])
        log_record(said=text, stopped=stopped)

    def stopAll(self) -> None:
        self._stop_requested.set()


class ALAutonomousLife(Service):
    def getAutonomousAbilityEnabled(self, ability: str) -> bool:
        return self.nao.abilities[ability]

    def setAutonomousAbilityEnabled(self, ability: str, enabled: bool) -> None:
        abilities = self.nao.abilities
        _check_argument(ability in abilities, f"ability must be one of {list(abilities)}, got {ability!r}")
        abilities[ability] = enabled


class ALBasicAwareness(Service):
    def isAwarenessRunning(self) -> bool:
        return self.nao.abilities["BasicAwareness"]

    def startAwareness(self) -> None:
        self.nao.abilities["BasicAwareness"] = True

    def stopAwareness(self) -> None:
        self.nao.abilities["BasicAwareness"] = False


SERVICES = {
    service_class.__name__: service_class
    for service_class in [
        ALMemory,
        ALMotion,
        ALLeds,
        ALTextToSpeech,
        ALAutonomousLife,
        ALBasicAwareness,
        ALSoundLocalization,
        ALFaceDetection,
        ALSonar,
        ALAudioDevice,
    ]
}


def wrap_service(service: Service) -> object:
    """Return a proxy for qi to serve. Its methods run concurrently, and log each call and rejection."""

    def wrap_method(method: MethodType) -> Callable[..., Any]:
        def call_method(_: object, *arguments: Any) -> Any:
            name = f"{type(service).__name__}.{method.__name__}"
            log_record(call=name, arguments=arguments)
            try:
                return method(*arguments)
            except Exception as error:
                log_record(rejected=name, reason=str(error))
                raise

        return call_method

    methods = {name: wrap_method(getattr(service, name)) for name in dir(type(service)) if name[0] != "_"}
    return qi.multiThreaded()(type("ServiceProxy", (), methods))()
