"""A qi session in which every call has a timeout."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import qi

from tonewise.apps.robot.address import Address
from tonewise.runtime.errors import TonewiseError

qi.logging.setLevel(qi.logging.SILENT)  # qi logs to stdout, which carries the results.

CLIENT_NAME = "Tonewise"

RemoteCall = tuple[Any, ...]  # (service, method, *arguments)
Future = Any


class ConnectionLostError(TonewiseError):
    """The connection is unusable. Reconnecting may succeed."""


class ServiceError(TonewiseError):
    """The robot is reachable, but lacks the service or method, or rejected the call."""


class Connection:
    """`undo_calls` reverts changes to the robot. The caller keeps it across reconnections."""

    def __init__(
        self, *, timeout_s: float, undo_calls: list[RemoteCall], on_notice: Callable[[str], None]
    ) -> None:
        self.timeout_s = timeout_s
        self._undo_calls = undo_calls
        self._on_notice = on_notice
        self._session = qi.Session()
        self._services: dict[str, Any] = {}
        self._subscribers: list[Any] = []  # Events stop when their subscriber is garbage collected.
        self._missing_services: set[str] = set()
        self._newly_registered_services: set[str] = set()
        self._unavailable_features: set[str] = set()
        self._has_timed_out = False

    def connect(self, robot_address: Address, listen_address: Address | None) -> str:
        """Connect and start listening. Return the endpoints at which the robot can call back."""
        try:
            listen_address = listen_address or robot_address.find_local_address()
            self.wait_for_result(self._session.connect(str(robot_address), _async=True))
        except (OSError, TonewiseError) as error:
            raise ConnectionLostError(
                f"cannot connect ({error}); check the address, and that the robot is on"
            ) from error
        try:
            self.wait_for_result(self._session.listen(str(listen_address), _async=True))
        except ServiceError as error:
            raise ConnectionLostError(
                f"cannot listen on {listen_address} ({error}); pass another address to --listen"
            ) from error
        registered_services = self._newly_registered_services
        self._session.serviceRegistered.connect(lambda _, name: registered_services.add(name))
        try:  # Listening on 0.0.0.0 gives one endpoint per interface, and the first may be loopback.
            return " or ".join(url for url in self._session.endpoints() if url.startswith("tcp:"))
        except RuntimeError as error:  # Unlike the calls above, this one raises if the session is closed.
            raise ConnectionLostError("connection lost") from error

    def close(self) -> None:
        self._session.close(_async=True).wait(round(1000 * self.timeout_s))

    def check_health(self) -> None:
        if not self._session.isConnected():
            raise ConnectionLostError("connection lost")
        # A booting robot registers its services one by one.
        if late_services := self._missing_services & self._newly_registered_services:
            raise ConnectionLostError(f"service {min(late_services)} started after the connection opened")

    def wait_for_result(self, future: Future) -> Any:
        # A robot out of Wi-Fi range appears connected for minutes, so calls fail fast after one timeout.
        if self._has_timed_out or future.wait(round(1000 * self.timeout_s)) == qi.FutureState.Running:
            self._has_timed_out = True
            raise ConnectionLostError(f"no response for {self.timeout_s:g} s")
        if future.hasValue():
            return future.value()
        reason = " ".join((future.error() if future.hasError() else "canceled").split("\n\n")[0].split())
        is_disconnected = not self._session.isConnected() or re.search("[Ss]ocket|disconnected", reason)
        raise (ConnectionLostError if is_disconnected else ServiceError)(reason)

    def start_call(self, service: str, method: str, *arguments: Any) -> Future:
        if service not in self._services:
            try:
                self._services[service] = self.wait_for_result(self._session.service(service, _async=True))
            except ServiceError as error:
                self._missing_services.add(service)
                raise ServiceError(f"the robot has no service {service}") from error
        try:
            return getattr(self._services[service], method)(*arguments, _async=True)
        except AttributeError as error:
            raise ServiceError(f"service {service} has no method {method}") from error

    def call_method(self, service: str, method: str, *arguments: Any) -> Any:
        return self.wait_for_result(self.start_call(service, method, *arguments))

    def apply_change(self, call: RemoteCall, *, undo_call: RemoteCall) -> None:
        # Recorded first: the robot may execute a call whose response is lost.
        if undo_call not in self._undo_calls:
            self._undo_calls.append(undo_call)
        self.call_method(*call)

    def undo_changes(self) -> None:
        while self._undo_calls:
            with suppress(ServiceError):  # A restarted robot no longer has the change.
                self.call_method(*self._undo_calls[-1])
            self._undo_calls.pop()

    def subscribe_to_service(self, service: str, name: str = CLIENT_NAME) -> None:
        with suppress(ServiceError):  # A killed process leaves a stale subscription.
            self.call_method(service, "unsubscribe", name)
        self.apply_change((service, "subscribe", name), undo_call=(service, "unsubscribe", name))

    def add_event_handler(self, event: str, handler: Callable[[Any], None]) -> None:
        self._subscribers.append(self.call_method("ALMemory", "subscriber", event))
        self.wait_for_result(self._subscribers[-1].signal.connect(handler, _async=True))

    def register_service(self, name: str, service: object) -> None:
        """Expose every method of `service` to any host that reaches the port, until the connection closes."""
        self.wait_for_result(self._session.registerService(name, service, _async=True))

    @contextmanager
    def use_optional_feature(self, feature: str) -> Iterator[None]:
        """Suppress `ServiceError`, with one notice per feature."""
        try:
            yield
        except ServiceError as error:
            if feature not in self._unavailable_features:
                self._unavailable_features.add(feature)
                self._on_notice(f"continuing without {feature}: {error}")
