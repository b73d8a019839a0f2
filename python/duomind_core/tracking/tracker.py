"""Turns images into sightings of tagged objects. It knows nothing of clocks or threads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cameras.frames import Frame
from duomind_core.cameras.projection import pinhole_view
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.tracking.detecting import Detector
from duomind_core.tracking.faces import faces_of
from duomind_core.tracking.pose_choice import MAX_MISS, is_near, locate
from duomind_core.tracking.pose_fit import Evidence, TagView

# A view from a new side leaves a resting pose as it is, unless all views together put it further off than this.
_SAME_SHIFT, _SAME_TURN = 0.0015, 0.04  # m, rad
_SAME_PIXELS = 0.4  # a tag that has moved less than this in the image is at rest

Views = dict[tuple[str, int], TagView]  # by camera and tag


@dataclass(frozen=True, slots=True)
class Shot:
    """A frame, with the cell as it stood when that was captured."""

    frame: Frame
    X_world_camera: Array
    # For each held object, its pose by the hand's, and how far the hand's speed puts that in doubt [m].
    carried: Mapping[str, tuple[Array, float]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Sighting:
    name: str
    stamp: int
    X_world: Array


class Tracker:
    """One thread at a time."""

    def __init__(self, cell: Cell) -> None:
        self._tags: dict[str, dict[int, tuple[str, Array]]] = defaultdict(dict)  # by dictionary and id
        for name, item in cell.spec.objects.items():
            for face in faces_of(item):
                self._tags[face.dictionary][face.id] = name, face.corners
        self._detectors = {dictionary: Detector(dictionary, tags) for dictionary, tags in self._tags.items()}
        # Of each object at rest: its pose when it came to be so, and the last view of it from each side.
        self._rests: dict[str, tuple[Array, Views]] = {}

    def update(self, shots: Sequence[Shot], scene: SceneState) -> list[Sighting]:
        """`shots` are of about one instant, at most one a camera. `scene` has where everything was thought to be."""
        seen: dict[str, list[tuple[Shot, Views]]] = defaultdict(list)
        for shot in shots:
            for name, views in self._views(shot).items():
                seen[name].append((shot, views))
        carried = {name for shot in shots for name in shot.carried}
        for name in carried:
            self._rests.pop(name, None)
        scene, sightings = scene.copy(), []
        # What is seen to lie lower comes first, since it may be what another rests on.
        for name in sorted(seen, key=lambda name: self._height(name, seen[name][0][1])):
            if sighting := (self._held if name in carried else self._lying)(name, seen[name], scene):
                scene.move(name, sighting.X_world)
                sightings.append(sighting)
        return sightings

    def _height(self, name: str, views: Views) -> float:
        X_world = self._rests[name][0] if name in self._rests else Evidence(list(views.values())).guesses()[0]
        return float(X_world[2, 3])

    def _views(self, shot: Shot) -> dict[str, Views]:
        views: dict[str, Views] = defaultdict(dict)
        intrinsics = shot.frame.intrinsics
        for dictionary, detector in self._detectors.items():
            for tag_id, pixels in detector.find(shot.frame.image, intrinsics).items():
                name, corners = self._tags[dictionary][tag_id]
                X_camera_view, rays = pinhole_view(pixels, intrinsics)
                if np.isfinite(rays).all():
                    view = TagView(corners, rays, shot.X_world_camera @ X_camera_view, intrinsics.fx)
                    views[name][shot.frame.camera, tag_id] = view
        return views

    def _held(self, name: str, seen: Sequence[tuple[Shot, Views]], scene: SceneState) -> Sighting | None:
        """The hand knows better than a camera where it is, unless the camera plainly shows it elsewhere."""
        seen = [(shot, views) for shot, views in seen if name in shot.carried]
        for shot, views in seen:
            X_world, doubt = shot.carried[name]
            if Evidence(list(views.values())).misses(X_world).min() <= MAX_MISS + doubt:
                return Sighting(name, shot.frame.stamp, X_world)
        return self._afresh(name, seen, scene)

    def _lying(self, name: str, seen: Sequence[tuple[Shot, Views]], scene: SceneState) -> Sighting | None:
        """Earlier views are kept, so that a camera that is hidden for a while does not shift the estimate."""
        fresh = {key: view for _, views in seen for key, view in views.items()}
        if name in self._rests:
            X_world_rest, earlier = self._rests[name]
            stamp = min(shot.frame.stamp for shot, _ in seen)
            shifts = [_shift(view, earlier[key]) for key, view in fresh.items() if key in earlier]
            if len(shifts) == len(fresh) and max(shifts) < _SAME_PIXELS:
                return Sighting(name, stamp, X_world_rest)
            if shifts and max(shifts) < _SAME_PIXELS:
                X_world = locate(list((earlier | fresh).values()), scene, name, X_world_rest)
                if X_world is not None and is_near(X_world, X_world_rest, _SAME_SHIFT, _SAME_TURN):
                    earlier |= fresh
                    return Sighting(name, stamp, X_world_rest)
            del self._rests[name]
        if sighting := self._afresh(name, seen, scene):
            self._rests[name] = sighting.X_world, fresh
        return sighting

    def _afresh(self, name: str, seen: Sequence[tuple[Shot, Views]], scene: SceneState) -> Sighting | None:
        """From all cameras or, where they disagree, as they do on a moving object, from the one that sees most."""
        clearest = sorted(seen, key=lambda entry: -sum(view.area for view in entry[1].values()))[:1]
        for chosen in (seen, clearest)[: len(seen)]:
            views = [view for _, views in chosen for view in views.values()]
            if (X_world := locate(views, scene, name, scene.pose(name))) is not None:
                return Sighting(name, min(shot.frame.stamp for shot, _ in chosen), X_world)
        return None


def _shift(view: TagView, earlier: TagView) -> float:
    """How far the tag's corners have moved on average, or the camera has, in pixels."""
    corners = np.linalg.norm(view.rays - earlier.rays, axis=1).mean()
    return float((corners + np.abs(view.X_world_camera - earlier.X_world_camera).max()) * view.focal)
