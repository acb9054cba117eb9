<!-- MuJoCo Menagerie's Franka, with a 40 mm cube. This file goes beside panda.xml. -->
<mujoco model="franka_pick">
  <include file="panda.xml"/>
  <worldbody>
    <geom name="table" type="plane" size="1 1 0.01"/>
    <body name="cube" pos="0.5 0 0.02">
      <freejoint name="cube"/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" rgba="0.8 0.15 0.1 1"/>
      <site name="grasp" quat="0 1 0 0" group="3"/>
    </body>
  </worldbody>
</mujoco>
