import time


def wait_until(condition, timeout_s=120):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition still false after timeout_s={timeout_s}"
        time.sleep(0.01)
    return result
