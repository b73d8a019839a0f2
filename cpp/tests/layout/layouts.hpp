// The size and alignment of each public type, under the CPU flags of the file that includes this.
#pragma once

#include <array>
#include <typeinfo>

#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "duomind/control/tick_thread.hpp"
#include "duomind/coordination/scheduler.hpp"
#include "duomind/frames/transform_cache.hpp"
#include "duomind/geometry/shape_set.hpp"
#include "duomind/kinematics/batch.hpp"
#include "duomind/kinematics/ik.hpp"

namespace duomind::testing {

struct Layout {
  std::size_t size, alignment;
};

template <class... Types>
struct LayoutsOf {
  static constexpr std::size_t kCount = sizeof...(Types);
  static consteval std::array<Layout, kCount> table() { return {Layout{sizeof(Types), alignof(Types)}...}; }
  static std::array<const char*, kCount> names() { return {typeid(Types).name()...}; }
};

using PublicTypes =
    LayoutsOf<ArmModel, ArmShapes, ArmState, Blocker, Body, Convex, Coupling, GapOptions, LinkRules, Mounting,
              MovingPieces, PieceTag, Pieces, PlacedConvex, Proximity, WidthRange, Bounds, Chain, ClockJumps,
              CommittedTrajectory, Compliance, Admittance<7>, Payload, Ticket::Contact, Config, ConfigLanes, Controller,
              Corridor, DetourSampler, Drive, EdgeHistory, EdgeSample, Effort, Error, Fault, Frame, FrameTree,
              FreeSpace, GapTable, Guard, IkResults, Inertia, InputError, Joint, JointLanes, JointLimits, JointMotion,
              JointRegion, PlacedRegion, Stop, Load, Measured, Mesh, Move, MoveGroup, MoveGroup::Crossing, MovePlan,
              MoveRequest, MovingBody, MovingSpheres, Obstacle, PathDriver, PathState, PathFollower, PathProgress,
              PerBody, PlanningScene, Pose, Quaternion, Random, RateRange, Reading, RealTimeArms, Residual, RightOfWay,
              Rigid<Float8>, Rigid<double>, Rows, Scene, Schedule, Shape, Slice, Solid, Solid::Distance, SpeedEnvelope,
              Sphere, SphereBlock, StaleTransformError, StampedTransform, Status, Step, StepLimits, StepRange,
              StepShares, Stream, Stretch, Stroke, Surroundings, Sweep, Sweep::Slack, SweptArm, TickMutex, TickRecord,
              TickRecord::Arm, TickThread, Ticket, TicketQueue, Touch, Tracking, TrackingMonitor,
              TrackingMonitor::Record, Trajectory, Trajectory::State, Transfer, TransferPlan, Transform, TransformCache,
              TransformCacheOptions, TransformError, TransformQuery, Translation, Vec3<Float8>, AlignedBox,
              CloudSettings, DepthImage, FilteredCloud, KnownGeometry, KnownGeometry::Arm, PointCloud, Voxel, Zone,
              ZoneLocks, Hit, Outline, ShapeProximity, ShapeSet, ShapeSet::Entry, TriangleTree>;

using Layouts = std::array<Layout, PublicTypes::kCount>;
extern const Layouts kLayoutsWithoutAvx, kLayoutsWithAvx512;

}  // namespace duomind::testing
