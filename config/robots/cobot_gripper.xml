<!-- The arm of cobot.urdf, with a two-finger gripper and a wrist camera in place of the peg. -->
<mujoco model="cobot_gripper">
  <compiler angle="radian"/>

  <default>
    <default class="arm">
      <joint range="-6.28 6.28" damping="0.5" armature="0.05" actuatorfrcrange="-150 150"/>
      <!-- Links touch the table and the objects, but not each other. -->
      <geom type="cylinder" conaffinity="0" rgba="0.75 0.77 0.8 1"/>
      <default class="wrist">
        <joint actuatorfrcrange="-28 28"/>
      </default>
      <default class="finger">
        <joint type="slide" axis="0 1 0" range="0 0.04" actuatorfrcrange="-20 20"/>
        <geom type="box" pos="0 0.005 0.03" size="0.009 0.005 0.03" mass="0.03" condim="4"
              rgba="0.2 0.2 0.2 1"/>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base_link" childclass="arm">
      <geom pos="0 0 0.05" size="0.075 0.05" mass="4"/>
      <body name="shoulder" pos="0 0 0.16">
        <joint name="shoulder_pan" axis="0 0 1"/>
        <geom size="0.06 0.06" mass="3.7"/>
        <body name="upper_arm" pos="0 0.135 0">
          <joint name="shoulder_lift" axis="0 1 0"/>
          <geom fromto="0 0 0 0.425 0 0" size="0.055" mass="8.4"/>
          <body name="forearm" pos="0.425 -0.128 0">
            <joint name="elbow" axis="0 1 0" range="-3.14 3.14"/>
            <geom fromto="0 0 0 0.39 0 0" size="0.04" mass="2.3"/>
            <body name="wrist_1_link" pos="0.39 0 0" childclass="wrist">
              <joint name="wrist_1" axis="0 1 0"/>
              <geom fromto="0 0.025 0 0 0.145 0" size="0.04" mass="1.2"/>
              <body name="wrist_2_link" pos="0.1 0.126 0">
                <joint name="wrist_2" axis="1 0 0"/>
                <geom size="0.04 0.06" mass="1.2"/>
                <body name="flange" pos="0 0 -0.1">
                  <joint name="wrist_3" axis="0 0 -1"/>
                  <geom pos="0 0 0.02" size="0.035 0.02" mass="0.3"/>
                  <body name="gripper" quat="0 1 0 0">
                    <geom type="box" pos="0 0 0.03" size="0.02 0.055 0.03" mass="0.5"/>
                    <!-- Between the fingertips, with z pointing out of the gripper. -->
                    <site name="tool" pos="0 0 0.11" group="3"/>
                    <camera name="wrist" pos="0.06 0 0.03" xyaxes="0 1 0 0.94 0 0.34" fovy="70"/>
                    <body name="left_finger" pos="0 0 0.06" childclass="finger">
                      <joint name="finger"/>
                      <geom/>
                    </body>
                    <body name="right_finger" pos="0 0 0.06" quat="0 0 0 1" childclass="finger">
                      <joint name="right_finger"/>
                      <geom/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="right_finger" joint2="finger" solref="0.005 1"/>
  </equality>
</mujoco>
