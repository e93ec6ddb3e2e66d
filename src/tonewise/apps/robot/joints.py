"""The head and arm joints, with their limits from the NAO manual. Tonewise never moves the legs."""

from collections.abc import Mapping
from math import radians

import numpy as np

Pose = Mapping[str, float]  # Joint name -> radians. A hand ranges from 0 (closed) to 1 (open).

# For the left arm, in degrees except for Hand. The right arm mirrors it.
ARM_JOINT_LIMITS = {
    "ShoulderPitch": (-119.5, 119.5),
    "ShoulderRoll": (-18, 76),
    "ElbowYaw": (-119.5, 119.5),
    "ElbowRoll": (-88.5, -2),
    "WristYaw": (-104.5, 104.5),
    "Hand": (0, 1),
}
HEAD_JOINTS = ["HeadYaw", "HeadPitch"]  # Positive is left and down, respectively.

# The pitch range depends on yaw, to avoid collision with the shoulder: (yaw, minimum pitch, maximum pitch).
_HEAD_LIMITS_RAD = np.radians(
    [
        (0, -38.5, 29.5),
        (27.85, -38.5, 24.18),
        (43.32, -31.4, 21.2),
        (51.74, -27.5, 18.91),
        (62.45, -24.64, 17.19),
        (87.49, -18.91, 11.46),
        (119.5, -25.73, 18.91),
    ]
).T


def convert_arm_angle(side: str, joint: str, value: float) -> float:
    """Convert from the convention of ARM_JOINT_LIMITS to that of `Pose`, for `side` "L" or "R"."""
    if joint == "Hand":
        return float(value)
    return radians(-value if side == "R" and joint != "ShoulderPitch" else value)


def get_joint_limits(joint: str, head_yaw: float = 0) -> tuple[float, float]:
    yaws, *pitch_limits = _HEAD_LIMITS_RAD
    if joint == "HeadYaw":
        limits = [-yaws[-1], yaws[-1]]
    elif joint == "HeadPitch":
        limits = [np.interp(abs(head_yaw), yaws, pitches) for pitches in pitch_limits]
    else:
        side, arm_joint = joint[0], joint[1:]
        limits = [convert_arm_angle(side, arm_joint, limit) for limit in ARM_JOINT_LIMITS[arm_joint]]
    return float(min(limits)), float(max(limits))


def clamp_pose(pose: Pose) -> Pose:
    yaw = pose.get("HeadYaw", 0)
    return {joint: float(np.clip(angle, *get_joint_limits(joint, yaw))) for joint, angle in pose.items()}
