"""Whether the qi library can be installed on this platform."""

import platform
import sys

# The platforms with a qi wheel, matching the markers of the `robot` extra. qi has no source distribution.
QI_PLATFORMS = {("linux", "x86_64", "3.12"), ("darwin", "arm64", "3.12")}
IS_QI_SUPPORTED = (sys.platform, platform.machine(), "{}.{}".format(*sys.version_info)) in QI_PLATFORMS
