<mujoco><compiler angle="radian" />
      <asset><mesh name="shell" file="assets/3-file/absent.stl" /></asset>
      <default><joint axis="0 1 0" range="-2.8 2.8" armature=".01" actuatorfrcrange="-30 30" />
        <geom type="capsule" size=".015" conaffinity="0" /></default>
      <worldbody><body name="trunk" pos="0 0 .3"><freejoint />
        <geom type="box" size=".2 .08 .03" /><geom type="mesh" mesh="shell" density="0" />
        <site name="sensor" pos=".05 .02 .01" euler="0 0 1" /><body name="FL_thigh" pos="0.2 0.1 0"><joint name="FL_thigh_joint" />
        <geom fromto="0 0 0 0 0 -.15" />
        <body name="FL_calf" pos="0 0 -.15"><joint name="FL_calf_joint" />
        <geom fromto="0 0 0 0 0 -.15" /></body></body><body name="FR_thigh" pos="0.2 -0.1 0"><joint name="FR_thigh_joint" />
        <geom fromto="0 0 0 0 0 -.15" />
        <body name="FR_calf" pos="0 0 -.15"><joint name="FR_calf_joint" />
        <geom fromto="0 0 0 0 0 -.15" /></body></body><body name="RL_thigh" pos="-0.2 0.1 0"><joint name="RL_thigh_joint" />
        <geom fromto="0 0 0 0 0 -.15" />
        <body name="RL_calf" pos="0 0 -.15"><joint name="RL_calf_joint" />
        <geom fromto="0 0 0 0 0 -.15" /></body></body><body name="RR_thigh" pos="-0.2 -0.1 0"><joint name="RR_thigh_joint" />
        <geom fromto="0 0 0 0 0 -.15" />
        <body name="RR_calf" pos="0 0 -.15"><joint name="RR_calf_joint" />
        <geom fromto="0 0 0 0 0 -.15" /></body></body></body></worldbody>
      <sensor><gyro site="sensor" /></sensor>
      <keyframe><key qpos="0 0 .125 1 0 0 0 1.2 -2.4 1.2 -2.4 1.2 -2.4 1.2 -2.4 " /></keyframe></mujoco>