// What `help` shows for the classes and functions that users reach.
#pragma once

namespace duomind::bindings::doc {

inline constexpr const char* kController =
    R"(The controller of a cell's arms, which decides 50 times a second what may move.

Every command passes through `tick`. Any thread may use `stop`, `recover` and `speed`; all else belongs to one thread
at a time. An unknown name of an arm or object raises InputError in every method.

Args:
    scene: The cell.
    joints: Each arm's joint positions until the first tick [rad or m].

Raises:
    InputError: There is not one row of joint positions for each arm.
)";

inline constexpr const char* kTick =
    R"(Runs one 20 ms control step. A bad measurement after the first is a fault, which `status` reports.

Args:
    stamp: The time now [ns]. The first tick sets a 20 ms grid, to which later stamps are rounded.
    Q_measured: The measured joint positions [rad or m], (arms, joints), in the cell file's order.
    measured_at: When they were measured [ns]: one stamp, or one for each arm. Without it, they are compared with
        the command of the last 100 ms that they match best.
    widths: The measured openings between the fingers [m], (arms,).
    forces: The estimated external force on each tool, in the world [N], (arms, 3).

Returns:
    The commanded joint positions for `stamp` plus 20 ms, (arms, joints).

Raises:
    InputError: An argument has the wrong shape or type, or the first state is not one that the arms can be in.
)";

inline constexpr const char* kSetJointTarget =
    R"(Streams a joint target. It lapses after 0.3 s of tick time, and the arm stops.

Args:
    arm: The arm's name.
    q: Joint positions [rad or m], (joints,).

Raises:
    InputError: `q` is malformed or outside the limits, or the arm has planned moves to make
        or shares its load with another.
)";

inline constexpr const char* kSetPoseTarget =
    R"(Streams a pose target for the tool point. It lapses after 0.3 s of tick time, and the arm stops.

Args:
    arm: The arm's name.
    X_world: The tool's pose in the world [m], (4, 4).

Raises:
    InputError: `X_world` is not a rigid pose, or the arm has planned moves to make
        or shares its load with another.
)";

inline constexpr const char* kSubmit = R"(Queues planned moves behind those submitted before.

Args:
    moves: One move, or two that keep in step. Each starts where its arm's earlier moves end.

Returns:
    A ticket for each, which tells its progress.

Raises:
    InputError: A move is malformed or starts elsewhere, or its arm is in a fault.
)";

inline constexpr const char* kTrajectory =
    R"(One arm's committed motion, from now through to rest, as `Controller.trajectory` returns it.

It is a cubic B-spline with a control point every 20 ms. Stamps before `start` give its first state, and those after
`end` its last.
)";

inline constexpr const char* kSample = R"(Evaluates the joints' motion.

Args:
    stamps: One stamp or N of them [ns].

Returns:
    Positions [rad or m], velocities [/s] and accelerations [/s^2], each (joints,) or (N, joints).
)";

inline constexpr const char* kWidths = R"(Evaluates the opening between the fingers.

Args:
    stamps: One stamp or N of them [ns].

Returns:
    The openings [m], (1,) or (N,).
)";

inline constexpr const char* kSetGripper = R"(Moves the fingers to an opening. Unlike a target, it does not lapse.

Args:
    arm: The arm's name.
    width: The opening between the fingers [m].

Raises:
    InputError: The fingers cannot have that opening, or the arm has planned moves to make.
)";

inline constexpr const char* kSetJointChunk =
    R"(Plays a chunk of timed joint positions, in place of any earlier chunk or target.

Args:
    arm: The arm's name.
    Q: Up to 512 joint positions [rad or m], (steps, joints).
    period: The time from each to the next [s].
    widths: The opening between the fingers at each [m], (steps,).

Raises:
    InputError: The chunk is malformed or outside the limits, or the arm has planned moves to make
        or shares its load with another.
)";

inline constexpr const char* kSetObjectPose = R"(Tells the controller where an object is now.

Args:
    name: The object's name.
    X_world: Its pose in the world [m], (4, 4).

Raises:
    InputError: The object is unknown, or `X_world` is not a rigid pose.
)";

inline constexpr const char* kHold =
    R"(Makes an object part of the arm, where it is now, and cancels the arm's planned moves.

Call it at rest: a brake that is already committed was checked without the load.

Args:
    arm: The arm's name.
    name: The object's name, or None to let go.

Raises:
    InputError: The arm or the object is unknown.
)";

inline constexpr const char* kScene =
    R"(The geometry of a cell: its arms, obstacles and zones. It never changes. `Cell` builds it from a cell file.

Args:
    arms: 1 to 64 mounted arms.
    obstacles: The name, shape and mass [kg] of each fixture, whose mass is 0, and then of each object.
    zones: The name and solid of each of up to 64 zones.
    arm_margin: The distance that arms keep from each other [m].
    obstacle_margin: The distance that they keep from fixtures and objects [m].

Raises:
    InputError: A count is out of range, or a margin or size is negative or not finite.
)";

inline constexpr const char* kClearance =
    R"(Computes the least distance between different arms, with open fingers. It is never overstated.

Args:
    Q: Joint positions [rad or m], (arms, joints) or (N, arms, joints).

Returns:
    The distance [m], or N of them. It is negative where arms overlap, and infinite for a single arm.

Raises:
    InputError: `Q` has the wrong shape or is not finite.
)";

inline constexpr const char* kFindPath =
    R"(Searches for a short path for one arm round the fixtures and objects. Other arms are ignored.

Args:
    arm: The arm's name.
    start: Joint positions [rad or m], (joints,).
    goal: The same, for the path's end.

Returns:
    The path's corners, (N, joints) with both ends, or None if the search's budget runs out.

Raises:
    InputError: The arm is unknown, an end is outside its limits, or the goal is not free.
)";

inline constexpr const char* kRobot = R"(The kinematics of a serial arm. It never changes, so threads may share it.

Args:
    joints: 1 to 32 joints, from the base outward.
    X_last_tool: The tool point in the last joint's frame [m], (4, 4).
    ready: The joint positions that spare freedom drifts toward [rad or m].

Raises:
    InputError: A pose is not rigid, a joint's limits are unusable, or `ready` is outside them.
)";

inline constexpr const char* kFk = R"(Computes the forward kinematics.

Args:
    q: Joint positions [rad or m], (n,) or a batch (N, n).

Returns:
    The tool's pose in the base frame [m], (4, 4) or (N, 4, 4).

Raises:
    InputError: `q` has the wrong shape or is not finite.
)";

inline constexpr const char* kJointPoses = R"(Computes the pose of every joint's frame.

Args:
    q: Joint positions [rad or m], (n,).

Returns:
    The poses in the base frame [m], (n, 4, 4), or one more for each mimic joint, in the order of `chain`.

Raises:
    InputError: `q` has the wrong shape or is not finite.
)";

inline constexpr const char* kJacobian = R"(Computes the geometric Jacobian of the tool point.

Args:
    q: Joint positions [rad or m], (n,) or a batch (N, n).

Returns:
    Linear [m/s], then angular [rad/s], velocity along the base axes per unit of joint speed, (6, n) or (N, 6, n).

Raises:
    InputError: `q` has the wrong shape or is not finite.
)";

inline constexpr const char* kIkStep =
    R"(Takes one 20 ms damped least-squares step toward a tool pose, inside the position and speed limits.

Args:
    q: Joint positions [rad or m], (n,) or a batch (N, n).
    X: The tool's target in the base frame [m], (4, 4) or a batch (N, 4, 4).

Returns:
    The joint positions after the step, (n,) or (N, n).

Raises:
    InputError: An argument is malformed, or `q` is more than one step past a limit.
)";

inline constexpr const char* kIk =
    R"(Solves the inverse kinematics, to 1e-5 m and 1e-4 rad. The same input always gives the same answer.

Args:
    X: The tool's target in the base frame [m], (4, 4) or a batch (N, 4, 4). A point, (3,) or (N, 3), leaves the
        rotation free, as an arm of fewer than six joints needs.
    seed: The joint positions to search near [rad or m], (n,) or (N, n). The default is `ready`.

Returns:
    An `IkSolution`. Check `solved`: where it is false, `q` is the closest configuration found.

Raises:
    InputError: An argument is malformed.
)";

inline constexpr const char* kTransformCache =
    R"(A cache of the recent history of a tree of frames, as ROS 2 publishes it on /tf. Any thread may call any method.

Args:
    history: How long each edge's samples are kept, counting back from its newest [s].
    max_delay: How far a sample may trail its edge's newest and not be taken for a jump of its clock [s].
    max_samples: The most samples that one edge keeps.
    max_frames: The most frames.

Raises:
    InputError: An option is out of range.
)";

inline constexpr const char* kStamps = R"(Finds the latest time at which each child can be looked up in the parent.

Args:
    parent: A frame's name.
    children: The names of other frames.
    now: The caller's time [ns], which decides for an edge whose stamps have just jumped.

Returns:
    For each child, a stamp [ns]: 2**63 - 1 if all edges between the two are static, and None if there is no route.
)";

inline constexpr const char* kSet = R"(Stores one pose of a child frame in its parent.

Args:
    parent: The parent frame's name.
    child: The child frame's name.
    stamp: The pose's time [ns].
    xyz: The translation [m].
    xyzw: The rotation, as a unit quaternion.
    static: Whether the pose holds at all times.

Raises:
    InputError: An argument is malformed, or the edge would close a loop. Nothing is stored.
)";

inline constexpr const char* kIngest = R"(Stores the transforms of one tf2_msgs/TFMessage. Readers see them all at once.

Args:
    cdr: The message's CDR bytes, with their four-byte header.
    static: Whether it came from /tf_static.

Raises:
    InputError: The message cannot be decoded, and nothing is stored; or a transform is refused, and the rest are.
)";

inline constexpr const char* kLookup =
    R"(Looks up the pose of one frame in another. They may be any two that are connected.

Args:
    parent: The name of the frame in which the pose is given.
    child: The name of the frame whose pose it is.
    stamp: The time at which to interpolate [ns]. Without it, each edge gives its newest sample.
    max_age: How far an edge's nearest sample may lie from `stamp`, or else from `now` [s].
    now: The caller's time [ns]. The default is the cache's own present.

Returns:
    X_parent_child [m], (4, 4).

Raises:
    StaleTransformError: An edge is older than `max_age` or, without that, ends before `stamp`.
    TransformError: A frame is unknown, the two are not connected, or `stamp` is before an edge's history.
    InputError: An argument is malformed.
)";

inline constexpr const char* kLookupMany = R"(Looks up the poses of N frames in one parent, with no write in between.

`children` holds their names. `parent`, `stamp`, `max_age`, `now` and the errors are as for `lookup`.

Returns:
    X_parent_child for each child [m], (N, 4, 4).
)";

inline constexpr const char* kStep = R"(A piece of work for one arm, which `schedule` places in time.

Args:
    arm: The arm's number, from 0. An arm does one step at a time.
    duration: How long it takes, in any unit that all steps share. It may be 0.
    zones: The numbers of the zones that it holds alone, from start to end.
    after: The indices of the steps that must have ended.
    follows: The index of a step of the same arm. The arm does nothing else between the two, though it may wait.
)";

inline constexpr const char* kSchedule =
    R"(Orders steps over arms and zones so that the last ends soonest. The same steps always give the same schedule.

Args:
    steps: Up to 10,000 steps, on up to 256 arms and 1,024 zones.

Returns:
    The shortest `Schedule` found within a fixed budget of work, with a lower bound.

Raises:
    InputError: The steps are malformed or too many, or cannot all be done. The message names them.
)";

}  // namespace duomind::bindings::doc
