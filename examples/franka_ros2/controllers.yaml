# ros2_control for each FR3, in whatever namespace it runs. docs/ros2.md says why it commands velocities.
/**:
  controller_manager:
    ros__parameters:
      update_rate: 1000
      thread_priority: 98
      overruns: {manage: false, print_warnings: false} # The robot's own cycle paces the loop.
      arm_controller:
        type: joint_trajectory_controller/JointTrajectoryController
      # Franka's launch file starts these two.
      joint_state_broadcaster:
        type: joint_state_broadcaster/JointStateBroadcaster
      franka_robot_state_broadcaster:
        type: franka_robot_state_broadcaster/FrankaRobotStateBroadcaster

  franka_robot_state_broadcaster:
    ros__parameters:
      lock_update_success: true # A state that cannot be published must not stop the controllers.

  arm_controller:
    ros__parameters:
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      command_interfaces: [velocity]
      state_interfaces: [position, velocity]
      interpolation_method: splines
      # The trajectory's own velocity, and `p` [1/s] times the error. A larger `p` turns timing jitter into jerk.
      gains:
        fr3_joint1: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint2: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint3: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint4: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint5: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint6: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
        fr3_joint7: {ff_velocity_scale: 1.0, p: 3.0, i: 0.0, d: 0.0}
