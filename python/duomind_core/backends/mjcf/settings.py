"""The time step and the stiffness of contacts, which the model and the servo must agree on."""

import mujoco

STEP_NS = 2_000_000
STEP = STEP_NS * 1e-9
CONTACT_TIME = 0.005
# With MuJoCo's stock softness, a held block creeps out of the fingers in a fast swing.
SOLREF, SOLIMP = (CONTACT_TIME, 1.0), (0.99, 0.999, 0.001, 0.5, 2.0)

# Groups of geoms. A depth camera does not see what is only there to be looked at.
DECOR_GROUP, ARM_GROUP = 1, 2


def new_spec(styling: str | None) -> mujoco.MjSpec:
    """An empty model, or one with the lights and materials of the MJCF `styling`."""
    spec = mujoco.MjSpec.from_string(styling) if styling else mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.option.timestep, spec.option.impratio = STEP, 10
    spec.option.integrator, spec.option.cone = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.mjtCone.mjCONE_ELLIPTIC
    for default in (spec.default.geom, spec.default.equality):
        default.solref, default.solimp = SOLREF, SOLIMP
    if styling:  # It is only drawn, so its meshes need no hulls.
        spec.default.geom.contype = spec.default.geom.conaffinity = 0
    return spec
