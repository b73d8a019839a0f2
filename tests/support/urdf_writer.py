"""Writes small URDFs."""

import numpy as np


def numbers(values):
    return " ".join(repr(float(value)) for value in values)


def box_xml(size, xyz=(0, 0, 0)):
    return f'<collision><origin xyz="{numbers(xyz)}"/><geometry><box size="{numbers(size)}"/></geometry></collision>'


def joint_xml(
    name, kind, parent, child, *, xyz=(0, 0, 0.2), rpy=(0, 0, 0), axis=(0, 0, 1), limits=None, extra="", shapes=""
):
    lower, upper = limits or ((-0.2, 0.3) if kind == "prismatic" else (-2.5, 2.5))
    limit = f'<limit lower="{lower}" upper="{upper}" velocity="2" effort="9"/>'
    return (
        f'<link name="{child}">{shapes}</link>'
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{numbers(xyz)}" rpy="{numbers(rpy)}"/><axis xyz="{numbers(axis)}"/>'
        f"{limit if kind in ('revolute', 'prismatic') else ''}{extra}</joint>"
    )


def write_urdf(path, *joints):
    """The root link is `link0`."""
    path.write_text(f'<robot name="arm"><link name="link0"/>{"".join(joints)}</robot>', encoding="utf-8")
    return path


def write_odd_arm(path, kinds, *, seed, size=1.0):
    """Joints `joint1`, `joint2`... with random offsets and axes, and a side branch at each. Returns the tip's name."""
    random = np.random.default_rng(seed)
    joints = []
    for number, kind in enumerate(kinds, start=1):
        axis = (
            random.normal(size=3) if random.random() < 0.6 else random.choice([-1, 1]) * random.permutation([1, 0, 0])
        )
        place = {"xyz": size * random.uniform(-0.2, 0.2, 3), "rpy": random.uniform(-3, 3, 3), "axis": axis}
        joints.append(joint_xml(f"joint{number}", kind, f"link{number - 1}", f"link{number}", **place))
        joints.append(joint_xml(f"branch{number}", "revolute", f"link{number - 1}", f"twig{number}"))
    write_urdf(path, *joints)
    return f"link{len(kinds)}"
