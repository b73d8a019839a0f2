"""What the page draws, read back from viser's scene graph."""

import re

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.report.record import Record
from duomind_core.viewer.protocol import CLAIM_SAMPLES, Snapshot
from duomind_core.viewer.replay_page import ReplayPage
from duomind_core.viewer.scene_view import SceneView
from duomind_core.viewer.server import PageServer
from support.small_cells import cube, small_cell
from support.urdf_arms import facing, write_six


@pytest.fixture
def server():
    server = PageServer("cell", 0)
    yield server
    server.stop()


def drawn(server, path):
    """A mesh's vertices in the world."""
    nodes = server.scene._handle_from_node_name
    points = nodes[path].vertices
    while path:
        if node := nodes.get(path):
            points = Rotation.from_quat(node.wxyz, scalar_first=True).apply(points) + node.position
        path = path.rpartition("/")[0]
    return points


@pytest.mark.xdist_group("urdf")
def test_each_kind_of_arm_has_its_fingers_around_its_tool_point_and_its_claim_ahead(server, tmp_path):
    cell = dm.Cell.load(facing(write_six(tmp_path), None))
    Q = cell.padded([cell.row(arm, cell.start) + 0.3 for arm in cell.arms])
    ahead = tuple(np.tile(cell.row(arm, cell.start), (CLAIM_SAMPLES, 1)) for arm in cell.arms)
    SceneView(server, cell).show(Snapshot(0.0, Q, np.array([0.05, 0.05]), None, ahead), {})
    for index, arm in enumerate(cell.arms):
        tool, build = cell.tool_pose(arm, cell.row(arm, Q))[:3, 3], cell.builds[arm]
        numbers = map(list(build.description.links).index, build.gripper.links)
        fingers = [drawn(server, f"/arm{index}/link{number}/mesh") for number in numbers]
        assert all(0.01 < np.linalg.norm(finger - tool, axis=1).min() < 0.04 for finger in fingers)
        assert (ConvexHull(np.vstack(fingers)).equations @ [*tool, 1]).max() < 0.02
        claim = server.scene._handle_from_node_name[f"/arm{index}/claim"]
        at_rest = cell.tool_pose(arm, ahead[index][-1])[:3, 3]
        assert claim.visible
        assert np.linalg.norm(claim.batched_positions[claim.batched_scales > 0] - at_rest, axis=1).min() < 0.1


def test_a_cup_is_drawn_at_the_tool_point_of_an_arm_that_has_slid_along_its_rail(server):
    tool = {"xyz": [0, 0, 0.05], "suction": {"radius": 0.012}}
    arm = {"xyz": [0.2, 0, 0], "rail": {"axis": [0, 1, 0], "travel": 1}, "tool": tool}
    cell = dm.Cell.load({"version": 1, "arms": {"a": arm}})
    Q = cell.start + 0.3
    SceneView(server, cell).show(Snapshot(0.0, Q, np.array([0.05]), None), {})
    assert np.linalg.norm(drawn(server, "/arm0/tip/1") - cell.tool_pose("a", Q[0])[:3, 3], axis=1).min() < 1e-6
    track = drawn(server, "/arm0/rail/mesh")
    assert (track.min(0) + track.max(0)) / 2 == pytest.approx([0.2, 0.5, 0])


def test_a_compound_object_is_drawn_piece_by_piece_where_it_is(server):
    cell = dm.Cell.load("cook_pot")
    poses = np.array([item.start_pose for item in cell.spec.objects.values()])
    poses[:, 2, 3] += 0.5
    SceneView(server, cell).show(Snapshot(0.0, cell.start, np.zeros(len(cell.arms)), poses), {})
    assert max(len(item.pieces) for item in cell.spec.objects.values()) > 5
    for index, item in enumerate(cell.spec.objects.values()):
        points = np.vstack([drawn(server, f"/object{index}/{piece}") for piece in range(len(item.pieces))])
        assert points[:, 2].max() == pytest.approx(poses[index, 2, 3] + item.reach(poses[index, 2, :3]), abs=2e-3)


def test_a_replay_draws_the_objects_of_each_moment(server, tmp_path):
    with dm.Workcell(small_cell({"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}), out=tmp_path, report=False) as team:
        team.sleep(0.2)
        team.remove_object("a")
        team.add_object("c", cube(0.6, 0, side=0.1))
        team.sleep(0.2)
    page = ReplayPage(server, Record.read(tmp_path))

    def tops_at(time):
        page._slider.value = time
        page.advance(0)
        meshes = [path for path in server.scene._handle_from_node_name if re.fullmatch(r"/object\d+/0", path)]
        return sorted(drawn(server, path).max(0).round(3).tolist() for path in meshes)

    assert tops_at(0.1) == [[0.42, -0.18, 0.04], [0.42, 0.22, 0.04]]
    assert tops_at(0.3) == [[0.42, -0.18, 0.04], [0.65, 0.05, 0.1]]
    assert tops_at(0.06) == [[0.42, -0.18, 0.04], [0.42, 0.22, 0.04]]
