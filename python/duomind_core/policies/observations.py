"""Builds what a policy is shown, as its profile declares."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from duomind_core.arrays import Array, Image
from duomind_core.cameras.frames import Frame
from duomind_core.policies.profile import Picture, Profile, Quantity
from duomind_core.runtime.cameras import Cameras
from duomind_core.runtime.live_cell import LiveCell
from duomind_core.transport.images import fit_image

Shown = tuple[Image, int]  # as the policy gets it, and the stamp of its exposure


class Observer:
    def __init__(self, live: LiveCell, profile: Profile, arms: Sequence[str]) -> None:
        self._live, self._profile, self._arms = live, profile, arms
        sizes = {f"{picture.camera}_size": picture.drawn_size for picture in profile.images.values()}
        self._cameras = Cameras(live.cell, live.backend, live.cameras, **sizes) if sizes else None
        views = {picture.camera for picture in profile.images.values()}
        # Arms that share a policy show it the global camera once.
        self._views = {arm: wanted for arm in arms if (wanted := views if arm == arms[0] else views - {"global"})}
        for arm, wanted in self._views.items():
            assert self._cameras
            self._cameras.views(arm, wanted)

    def check_cameras(self) -> None:
        """Raises CameraError for one that the policy needs, and that has failed or is stale."""
        for arm, wanted in self._views.items():
            assert self._cameras
            self._cameras.check(arm, wanted)

    def observe(
        self, prompts: Mapping[str, str], request: int | None
    ) -> Callable[[], tuple[dict[str, Any], dict[str, Shown]]]:
        """Takes the cell as it is now, and records that under its `request`, if any. The pixels are worked on
        later, on any thread, by the function that it returns. That gives the observation, and its images by topic.
        """
        captures = {arm: self._cameras.frames(arm, wanted) for arm, wanted in self._views.items() if self._cameras}
        observation = self._state() | {self._profile.prompt: self._one_prompt(prompts)}
        stamps = {
            key.replace("{arm}", arm): frames[picture.camera].stamp
            for arm, frames in captures.items()
            for key, picture in self._profile.images.items()
            if picture.camera in frames
        }
        if self._profile.stamps:
            observation[self._profile.stamps] = {"state": self._live.measurement.stamp, "images": stamps}
        if request is not None:
            content = {"request": request, "observation": dict(observation), "frame_stamps": stamps}
            self._live.event("observations", arms=self._arms, **content)

        def finish() -> tuple[dict[str, Any], dict[str, Shown]]:
            shown: dict[str, Shown] = {}
            for arm, frames in captures.items():
                self._add_images(observation, shown, arm, frames)
            return observation, shown

        return cache(finish)

    def _one_prompt(self, prompts: Mapping[str, str]) -> str:
        if len(prompts) == len(self._arms) and len(set(prompts.values())) == 1:
            return prompts[self._arms[0]]
        return "; ".join(f"{arm}: {prompt}" for arm, prompt in prompts.items())

    def _state(self) -> dict[str, Any]:
        """A lone quantity keeps its shape. Several, or those of several arms, are laid end to end, arm after arm."""
        state = {}
        for key, quantities in self._profile.state.items():
            arms = self._arms[:1] if quantities == ("object_poses",) else self._arms
            parts = [_measure(self._live, self._profile, arm, quantity) for arm in arms for quantity in quantities]
            state[key] = (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=None)).astype(np.float32)
        return state

    def _add_images(
        self, observation: dict[str, Any], shown: dict[str, Shown], arm: str, frames: Mapping[str, Frame]
    ) -> None:
        for key, picture in self._profile.images.items():
            if picture.camera not in frames:
                continue
            frame = _fit(frames[picture.camera].image, picture)
            frame = frame[:, :: -1 if picture.mirrored else 1]
            shown[f"policy/{arm}/{picture.camera}"] = frame, frames[picture.camera].stamp
            holder = observation.setdefault(picture.inside, {}) if picture.inside else observation
            holder[key.replace("{arm}", arm)] = (frame.transpose(2, 0, 1) if picture.channels_first else frame).copy()


def _fit(image: Image, picture: Picture) -> Image:
    """A default view needs only its bars, and so no OpenCV."""
    if picture.fit != "pad" or image.shape[1::-1] != picture.drawn_size:
        return fit_image(image, picture.width, picture.height, picture.fit)
    rows, columns = picture.height - image.shape[0], picture.width - image.shape[1]
    return np.pad(image, ((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)))


def _measure(live: LiveCell, profile: Profile, arm: str, quantity: Quantity) -> Array:
    state, X_world_base = live.state, live.cell.bases[arm]
    match quantity:
        case "joints":
            q = live.cell.row(arm, live.measurement.positions)
            return np.pad(q, (0, profile.columns_for(len(q)) - len(q)))
        case "width":
            return np.array([state.widths[arm]])
        case "opening":
            return np.clip([state.widths[arm] / (live.cell.builds[arm].max_width or 1.0)], 0, 1)
        case "closure":
            return 1 - _measure(live, profile, arm, "opening")
        case "finger":
            return np.array([state.widths[arm] / 2])
        case "fingers":
            return np.array([state.widths[arm] / 2, -state.widths[arm] / 2])
        case "tool_position":
            return np.array(np.linalg.solve(X_world_base, state.tools[arm])[:3, 3] + profile.base_xyz)
        case "tool_rotation":
            return _rotation_vector(X_world_base[:3, :3].T @ state.tools[arm][:3, :3])
        case "tool_pose":
            return state.tools[arm]
        case "base_pose":
            return X_world_base
        case "object_poses":
            return state.object_poses
        case "tool_in_base":
            return in_base(X_world_base, state.tools[arm][None])
        case "objects_in_base":
            return in_base(X_world_base, state.object_poses)


def in_base(X_world_base: Array, X_world_things: Array) -> Array:
    """Poses (..., N, 4, 4) as (..., 9 N): each position, x axis and y axis. Unlike angles, these never jump."""
    X_base_things = np.linalg.inv(X_world_base) @ X_world_things
    return np.array(X_base_things[..., :3, [3, 0, 1]].swapaxes(-1, -2).reshape(*X_world_things.shape[:-3], -1))


def _rotation_vector(rotation: Array) -> Array:
    """A hand that points down is half a turn about x, where the shortest vector would keep changing its sign."""
    from pinocchio import log3

    vector: Array = log3(rotation)
    return vector * (1 - 2 * np.pi / np.linalg.norm(vector)) if vector[0] < 0 else vector
