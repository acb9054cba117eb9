<robot name="cobot">
  <link name="base_link">
    <inertial>
      <origin xyz="0 0 0.05" />
      <mass value="4.0" />
      <inertia ixx="0.00896" iyy="0.00896" izz="0.01125" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0 0.05" rpy="0 0 0" />
      <geometry><cylinder radius="0.075" length="0.1" /></geometry>
    </collision>
  </link>
  <joint name="shoulder_pan" type="revolute">
    <parent link="base_link" />
    <child link="shoulder" />
    <origin xyz="0 0 0.16" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28" upper="6.28" velocity="3.14" effort="150" />
    <dynamics damping="0.5" />
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="3.7" />
      <inertia ixx="0.00777" iyy="0.00777" izz="0.00666" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0" />
      <geometry><cylinder radius="0.06" length="0.12" /></geometry>
    </collision>
  </link>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder" />
    <child link="upper_arm" />
    <origin xyz="0 0.135 0" />
    <axis xyz="0 1 0" />
    <limit lower="-6.28" upper="6.28" velocity="3.14" effort="150" />
    <dynamics damping="0.5" />
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.2125 0 0" />
      <mass value="8.4" />
      <inertia ixx="0.01271" iyy="0.13279" izz="0.13279" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0.2125 0 0" rpy="0 1.570796 0" />
      <geometry><cylinder radius="0.055" length="0.425" /></geometry>
    </collision>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm" />
    <child link="forearm" />
    <origin xyz="0.425 -0.128 0" />
    <axis xyz="0 1 0" />
    <limit lower="-3.14" upper="3.14" velocity="3.14" effort="150" />
    <dynamics damping="0.5" />
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0.195 0 0" />
      <mass value="2.3" />
      <inertia ixx="0.00184" iyy="0.03007" izz="0.03007" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0.195 0 0" rpy="0 1.570796 0" />
      <geometry><cylinder radius="0.04" length="0.39" /></geometry>
    </collision>
  </link>
  <joint name="wrist_1" type="revolute">
    <parent link="forearm" />
    <child link="wrist_1_link" />
    <origin xyz="0.39 0 0" />
    <axis xyz="0 1 0" />
    <limit lower="-6.28" upper="6.28" velocity="3.14" effort="28" />
    <dynamics damping="0.5" />
  </joint>
  <link name="wrist_1_link">
    <inertial>
      <origin xyz="0 0.085 0" />
      <mass value="1.2" />
      <inertia ixx="0.00192" iyy="0.00096" izz="0.00192" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0.085 0" rpy="1.570796 0 0" />
      <geometry><cylinder radius="0.04" length="0.12" /></geometry>
    </collision>
  </link>
  <joint name="wrist_2" type="revolute">
    <parent link="wrist_1_link" />
    <child link="wrist_2_link" />
    <origin xyz="0.1 0.126 0" />
    <axis xyz="1 0 0" />
    <limit lower="-6.28" upper="6.28" velocity="3.14" effort="28" />
    <dynamics damping="0.5" />
  </joint>
  <link name="wrist_2_link">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="1.2" />
      <inertia ixx="0.00192" iyy="0.00192" izz="0.00096" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0" />
      <geometry><cylinder radius="0.04" length="0.12" /></geometry>
    </collision>
  </link>
  <joint name="wrist_3" type="revolute">
    <parent link="wrist_2_link" />
    <child link="flange" />
    <origin xyz="0 0 -0.1" />
    <axis xyz="0 0 -1" />
    <limit lower="-6.28" upper="6.28" velocity="3.14" effort="28" />
    <dynamics damping="0.5" />
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0 0 0.02" />
      <mass value="0.3" />
      <inertia ixx="0.00013" iyy="0.00013" izz="0.00018" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0 0.02" rpy="0 0 0" />
      <geometry><cylinder radius="0.035" length="0.04" /></geometry>
    </collision>
  </link>
  <joint name="gripper_mount" type="fixed">
    <parent link="flange" />
    <child link="gripper" />
    <origin xyz="0 0 0" rpy="3.14159265 0 0" />
  </joint>
  <link name="gripper">
    <inertial>
      <origin xyz="0 0 0.04" />
      <mass value="0.5" />
      <inertia ixx="0.00032" iyy="0.00032" izz="0.00010" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0 0 0.04" rpy="0 0 0" />
      <geometry><cylinder radius="0.02" length="0.08" /></geometry>
    </collision>
  </link>
  
  <joint name="tool_mount" type="fixed">
    <parent link="gripper" />
    <child link="tool" />
    <origin xyz="0 0 0.115" />
  </joint>
  <link name="tool" />
</robot>