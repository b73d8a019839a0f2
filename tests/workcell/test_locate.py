"""A model's point in a picture becomes a world point. The model is a scripted server that finds a coloured marker."""

from math import inf

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cameras.rays import first_hit
from duomind_core.errors import CameraError
from duomind_core.models import PixelConvention, make_model
from duomind_core.models.pixels import CONVENTIONS, in_patches
from duomind_core.workcell.locate import locate
from support.camera_rig import Plain, Unhurried, needs_gl
from support.small_cells import BENCH, ONE_ARM, cube
from validation.model_server import ModelServer, in_turn

MARKER = np.array([0.42, 0.11, 0.03])  # the middle of a red tile's top
TILE = {"box": [0.02, 0.02, 0.002], "xyz": [0.42, 0.11, 0.029], "color": [1, 0, 0]}
SIZES = [(640, 480), (1920, 1080)]
WRIST = {"arm": "left", "xyz": [0.07, 0, -0.07], "look_at": [0.12, 0, 0.3]}
ABOVE = {"xyz": [0.6, 0, 0.8], "look_at": [0.6, 0, 0], "size": [62, 40], "fovy_deg": 50}
ALL = [
    PixelConvention(order=order, scale=scale, resize=resize)
    for order in ("xy", "yx")
    for scale, resize in [(1000, None), (1, None), (100, None), ("pixels", None), ("pixels", in_patches(28, 256))]
]


def cell(camera, **objects):
    fixtures = BENCH | {"stand": cube(0.42, 0.11, side=0.028)}
    return {"version": 1, "arms": ONE_ARM, "fixtures": fixtures, "objects": objects, "cameras": {"eye": camera}}


def red_in(image):
    """The marker's middle, as shares of the picture's width and height."""
    rows, columns = np.nonzero((image[..., 0] > 100) & (image[..., 1] < 60))
    return (np.array([columns.mean(), rows.mean()]) + 0.5) / image.shape[1::-1]


def pointing(convention, before=lambda: None):
    def script(call):
        before()
        (image,) = call.images
        point = red_in(image) * (image.shape[1::-1] if convention.scale == "pixels" else convention.scale)
        return {convention.key: point[:: 1 if convention.order == "xy" else -1].tolist()}

    return script


def asked(team, script, convention, name="any", **options):
    with ModelServer(script) as server:
        found = locate(team, make_model(name, server.url), "the tile", camera="eye", convention=convention, **options)
    return found, server.calls


@needs_gl
@pytest.mark.parametrize("size", SIZES)
def test_every_convention_gives_the_same_world_point(size):
    with dm.Workcell(cell(WRIST | {"size": size, "fovy_deg": 60}, tile=TILE)) as team:
        for convention in ALL:
            found, _ = asked(team, pointing(convention), convention)
            assert found.on == "tile"
            np.testing.assert_allclose(found.xyz, MARKER, atol=1e-3, err_msg=str(convention))
        wrong, _ = asked(team, pointing(ALL[0]), CONVENTIONS["gemini"])
        assert np.linalg.norm(wrong.xyz - MARKER) > 0.05


@needs_gl
def test_the_camera_and_the_object_may_move_during_the_call():
    lens = {"fx": 420, "fy": 415, "cx": 330, "cy": 228, "distortion": [-0.2, 0.05, 0.002, 0]}
    block = cube(0.5, -0.15, color=[1, 0, 0])
    with dm.Workcell(cell(WRIST | {"intrinsics": lens}, tile=TILE | {"color": "blue"}, block=block)) as team:

        def move():
            team["left"].pick("block")
            team["left"].place([0.3, -0.4]).wait()

        before, _ = asked(team, pointing(ALL[0]), ALL[0])
        found, _ = asked(team, pointing(ALL[0], move), ALL[0])
        assert team.state.objects["block"][1, 3] < -0.39
    assert found.on == "block"
    np.testing.assert_allclose(found.xyz, before.xyz, atol=1e-6)
    np.testing.assert_allclose(found.xyz, [0.5, -0.15, 0.04], atol=0.02)


@needs_gl
def test_distortion_is_undone():
    lens = {"fx": 420, "fy": 415, "cx": 330, "cy": 228, "distortion": [-0.2, 0.05, 0.002, 0]}
    camera = {"xyz": [0.7, 0.3, 0.6], "look_at": [0.7, 0.3, 0], "intrinsics": lens}
    with dm.Workcell(cell(camera, tile=TILE)) as team:
        np.testing.assert_allclose(asked(team, pointing(ALL[0]), ALL[0])[0].xyz, MARKER, atol=1e-3)


@pytest.fixture(scope="module")
def team():
    with dm.Workcell(cell(ABOVE), cameras={"eye": Plain()}) as team:
        yield team


@pytest.mark.parametrize(
    ("name", "answer", "prompt", "seen"),
    [
        ("gemini", {"point": [250, 750]}, "[y, x], normalized to 0-1000", (40, 62)),
        ("qwen3-vl", {"point_2d": [750, 250]}, "[x, y], normalized to 0-1000", (40, 62)),
        ("qwen2.5-vl", {"point_2d": [42, 14]}, "[x, y], in pixels of the 56x56 image", (56, 56)),
    ],
)
def test_the_named_conventions(team, name, answer, prompt, seen):
    found, (call,) = asked(team, in_turn(answer), name, name)
    assert (found.pixel, found.on) == ((46.0, 9.5), "bench")
    assert (prompt in call.text, call.images[0].shape[:2], call.schema["required"]) == (True, seen, list(answer))


def test_sizes_in_patches_are_those_of_qwens_processor():
    assert in_patches(28, 16384)(1920, 1080) == (1932, 1092)
    assert [CONVENTIONS["qwen2.5-vl"].seen_size(size) for size in SIZES] == [(644, 476), (1316, 728)]


@pytest.mark.parametrize("point", [[0.5, 500], [-0.1, 0.5], [0.1, 0.2, 0.3, 0.4], ["0.5", "0.5"], [True, False], 3])
def test_a_point_of_another_convention_is_asked_for_again_and_never_reinterpreted(team, point):
    found, calls = asked(team, in_turn({"point": point}, {"point": [0.5, 0.5]}), ALL[1])
    assert "not accepted" in calls[1].text
    np.testing.assert_allclose(found.xyz, [0.6, 0, 0], atol=1e-9)


def test_on_a_real_clock_the_cell_runs_on_during_the_call():
    def answer_later(_):
        asked_at = team.time
        assert team.run_until(lambda: team.time > asked_at + 0.1, 5)
        return {"point": [500, 500]}

    spec = dm.Cell.load(cell(ABOVE | {"max_age": 60}, block=cube(0.6, 0)))
    with dm.Workcell(spec, backend=Unhurried(spec), cameras={"eye": Plain()}) as team:
        team.run_until(lambda: team.live.cameras.newest("eye") is not None, 30)
        found, _ = asked(team, answer_later, "gemini")
    assert (found.on, found.xyz.tolist()) == ("block", pytest.approx([0.6, 0, 0.04]))


def test_refusals(team):
    with pytest.raises(dm.ModelError, match="does not see 'the tile'") as caught:
        asked(team, in_turn({"point": None}), "gemini")
    assert caught.value.kind == "not_found"
    with pytest.raises(dm.InputError, match="one of gemini, qwen3-vl"):
        asked(team, None, "auto")
    with pytest.raises(dm.InputError, match="scale must be"):
        PixelConvention(order="xy", scale=999)
    with dm.Workcell(cell(ABOVE | {"look_at": [0.6, 0, 2]}), cameras={"eye": Plain()}) as skyward:
        with pytest.raises(dm.ModelError, match="no fixture or object") as caught:
            asked(skyward, in_turn({"point": [500, 500]}), "gemini")
        assert caught.value.kind == "no_surface"
    uncalibrated = dm.Workcell(cell(ABOVE | {"fovy_deg": None}), cameras={"eye": Plain()})
    with uncalibrated, pytest.raises(CameraError, match="unknown lens"):
        asked(uncalibrated, None, "gemini")


@pytest.mark.parametrize(
    "shape", [{"box": [0.2, 0.3, 0.1]}, {"cylinder": {"radius": 0.1, "height": 0.3}}, {"sphere": 0.15}]
)
def test_rays_meet_solids_where_mujoco_says(shape):
    rng, hits = np.random.default_rng(0), 0
    spec = dm.Cell.load({"version": 1, "arms": ONE_ARM, "objects": {"it": shape | {"xyz": [1, 0, 0]}}}).spec
    solid, X = spec.objects["it"], np.eye(4)
    size = np.array(solid.half_extents)[[0, 2, 1] if solid.cylinder else [0, 1, 2]]
    kind = getattr(mujoco.mjtGeom, f"mjGEOM_{solid.kind.upper()}")
    for trial in range(300):
        along_an_axis = trial % 3 == 0
        X[:3, :3], X[:3, 3] = np.eye(3) if along_an_axis else Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)
        away = np.eye(3)[rng.integers(3)] if along_an_axis else Rotation.random(rng=rng).apply([1, 0, 0])
        origin, direction = X[:3, 3] + away + rng.uniform(-0.2, 0.2, 3), away * rng.choice([-2, -2, -2, 2])
        expected = mujoco.mju_rayGeom(X[:3, 3].copy(), X[:3, :3].ravel(), size, origin, direction, kind)
        hit = first_hit(spec, {"it": X}, origin, direction)
        assert (np.linalg.norm(hit[1] - origin) / 2 if hit else inf) == pytest.approx(expected if expected > 0 else inf)
        hits += hit is not None
    assert hits > 40
