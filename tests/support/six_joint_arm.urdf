<?xml version="1.0"?>
<!-- An invented six-joint arm with an offset wrist, in the style of a collaborative robot. -->
<robot name="six_joint_arm">
  <link name="base_link"/>
  <link name="shoulder"/>
  <link name="upper_arm"/>
  <link name="forearm"/>
  <link name="wrist_1"/>
  <link name="wrist_2"/>
  <link name="wrist_3"/>
  <link name="tool0"/>
  <joint name="pan" type="revolute">
    <parent link="base_link"/><child link="shoulder"/>
    <origin xyz="0 0 0.16"/><axis xyz="0 0 1"/>
    <limit lower="-6.28" upper="6.28" velocity="3.1" effort="150"/>
  </joint>
  <joint name="lift" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/>
    <origin xyz="0 0.14 0"/><axis xyz="0 1 0"/>
    <limit lower="-3.1" upper="3.1" velocity="3.1" effort="150"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0 -0.12 0.43"/><axis xyz="0 1 0"/>
    <limit lower="-2.8" upper="2.8" velocity="3.1" effort="150"/>
  </joint>
  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm"/><child link="wrist_1"/>
    <origin xyz="0 0 0.39"/><axis xyz="0 1 0"/>
    <limit lower="-3.1" upper="3.1" velocity="3.5" effort="28"/>
  </joint>
  <joint name="wrist_yaw" type="revolute">
    <parent link="wrist_1"/><child link="wrist_2"/>
    <origin xyz="0 0.11 0"/><axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="3.5" effort="28"/>
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist_2"/><child link="wrist_3"/>
    <origin xyz="0 0 0.1"/><axis xyz="0 1 0"/>
    <limit lower="-6.28" upper="6.28" velocity="3.5" effort="28"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="wrist_3"/><child link="tool0"/>
    <origin xyz="0 0.1 0" rpy="-1.5707963267948966 0 0"/>
  </joint>
</robot>
