"""A simulator and a bridge that keep logs, so that tests can wait on conditions instead of sleeping."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import wait_until
from tonewise.apps.robot.simulator import Simulator


class LoggingSimulator(Simulator):
    def __init__(self, **options):
        self.records = []
        super().__init__(on_record=self.records.append, **options)
        self.initial_state = self.get_state()

    def get_logged_values(self, key):
        return [record[key] for record in self.records if key in record]

    def get_calls(self, name):
        return [record["arguments"] for record in self.records if record.get("call") == name]

    def get_poses(self, joint):
        """Return each commanded pose that includes `joint`."""
        poses = (dict(zip(*call[:2], strict=True)) for call in self.get_calls("ALMotion.setAngles"))
        return [pose for pose in poses if joint in pose]

    def get_state(self):
        previous_count = len(self.get_logged_values("state"))
        self.send_command("log_state")
        return wait_until(lambda: self.get_logged_values("state")[previous_count:])[0]

    def assert_restored(self):
        expected = self.initial_state
        wait_until(lambda: self.get_state()["services"] == expected["services"])
        wait_until(lambda: not self.get_state()["speaking"])
        state = self.get_state()
        assert state | {"angles": None} == expected | {"angles": None}
        assert all(abs(angle - expected["angles"][joint]) < 0.03 for joint, angle in state["angles"].items())


class BridgeRunner:
    """Runs a `Bridge` in a background thread."""

    def __init__(self, **options):
        from tonewise.apps.robot.bridge import Bridge

        self.events, self.notices = [], []
        self._bridge = Bridge(
            on_event=lambda event: self.events.append(event.to_dict()),
            on_notice=self.notices.append,
            **options,
        )
        self._pool = ThreadPoolExecutor(1)
        self._future = self._pool.submit(self._bridge.run)

    def wait_until(self, condition):
        """Return early if the bridge exits, and raise its exception if it failed."""
        wait_until(lambda: condition() or self._future.done())
        if self._future.done():
            self._future.result()
        return condition()

    def wait_for_notice(self, text, count=1):
        assert self.wait_until(lambda: sum(text in notice for notice in self.notices) >= count)

    def play_clip(self, simulator, path, speaker=None):
        """Return the single event that the clip causes."""
        previous_count = len(self.events)
        simulator.play_recording(path, speaker)
        [event] = self.wait_until(lambda: self.events[previous_count:])
        return event

    def finish_input(self):
        """Stop after the queued audio is processed."""
        self._bridge.input_ended.set()
        self._future.result(60)

    def request_stop(self):
        self._bridge.stop_requested.set()
        self._future.result(60)

    def close(self):
        self._bridge.stop_requested.set()
        self._pool.shutdown()
