<!-- The shipped arm on a table, with a 40 mm cube. -->
<mujoco model="pick">
  <include file="../robots/cobot_gripper.xml"/>

  <!-- With the default friction cone, a held object creeps out of the fingers. -->
  <option cone="elliptic" impratio="10"/>

  <worldbody>
    <light pos="0.5 0 1.5"/>
    <geom name="table" type="plane" size="1 1 0.01" rgba="0.6 0.55 0.5 1"/>
    <body name="cube" pos="0.5 0.13 0.02">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" rgba="0.8 0.15 0.1 1"/>
      <!-- The pose that the tool has when it holds the cube. -->
      <site name="grasp" quat="0 1 0 0" group="3"/>
    </body>
  </worldbody>
</mujoco>
