"""A UR5e with a suction cup moves a carton and a sheet, and the FR3 beside it a block. It needs airo-models."""

import duomind_core as dm

UR5E = {"package": "airo_models", "urdf": "arms/ur5e/ur5e.urdf", "tip": "tool0", "max_acceleration": 5}
CELL = {
    "version": 1,
    "arms": {
        "ur": {"xyz": [0, 0, 0], "robot": UR5E, "tool": {"xyz": [0, 0, 0.1], "suction": {"radius": 0.012}}},
        "fr3": {"xyz": [1.1, 0, 0], "yaw_deg": 180},
    },
    "fixtures": {"table": {"box": [2, 1.4, 0.1], "xyz": [0.5, 0, -0.05]}},
    "objects": {
        "carton": {"box": [0.1, 0.1, 0.1], "xyz": [0.3, 0.4, 0.05], "mass": 0.4},
        "sheet": {"box": [0.12, 0.12, 0.004], "xyz": [0.3, -0.4, 0.002], "mass": 0.05},
        "block": {"box": [0.04, 0.04, 0.04], "xyz": [0.8, 0.3, 0.02]},
    },
}

with dm.Workcell(CELL) as team:
    for arm, name in (("ur", "carton"), ("ur", "sheet"), ("fr3", "block")):
        team[arm].pick(name)
        team[arm].place([0.55, 0])
    team.wait()
    print(f"The block is {team.state.objects['block'][2, 3] * 1e3:.0f} mm up, after {team.time:.1f} s.")
