# A Franka lifts a cube. This file goes beside cell.xml and panda.xml.
format: 1
robot:
  model: panda.xml
  command:
    interface: joint_state
    topic: /joint_command
    gains:
      stiffness: [4500, 4500, 3500, 3500, 2000, 2000, 2000, 100]
      damping: [450, 450, 350, 350, 200, 200, 200, 10]
policy: bundle
inputs: {pose: /cube_pose}
limits: {velocity: 2.0}
task:
  kind: episode
  seconds: 6
  success: /cell/lifted
  reset: {service: /cell/reset}
scene:
  model: cell.xml
  sensors:
    pose: {site: grasp}
  reset: {cube: {x: [0.44, 0.56], y: [-0.08, 0.08], yaw: [-0.5, 0.5]}}
  success: {body: cube, above: 0.07}
