# The shipped arm, with a gripper, lifts a 40 mm cube off a table.
format: 1
robot:
  model: robots/cobot_gripper.xml
  camera: /wrist/image_raw
  command:
    interface: joint_state
    topic: /joint_command
    gains:
      stiffness: [1200, 1200, 800, 300, 300, 100, 400]
      damping: [60, 60, 40, 15, 15, 5, 40]
policy: policies/pick
inputs: {pose: /cube_pose}
limits:
  velocity: 1.0
  workspace: {lower: [0.3, -0.1, 0.005], upper: [0.7, 0.35, 0.3]}
task:
  kind: episode
  seconds: 6
  success: /cell/lifted
  reset: {service: /cell/reset}
scene:
  model: scenes/pick.xml
  sensors:
    pose: {site: grasp}
    camera: {camera: wrist}
  reset: {cube: {x: [0.44, 0.56], y: [0.07, 0.19], yaw: [-0.5, 0.5]}}
  success: {body: cube, above: 0.07}
