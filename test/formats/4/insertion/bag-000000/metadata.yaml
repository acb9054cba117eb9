rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 2698000000
  files:
  - duration:
      nanoseconds: 2698000000
    message_count: 767
    path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798699993636063964
  message_count: 767
  relative_file_paths:
  - bag_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1798699993636063964
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 27
    topic_metadata:
      name: /sim2real/guard/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 271
    topic_metadata:
      name: /wrist/wrench
      offered_qos_profiles: ''
      serialization_format: cdr
      type: geometry_msgs/msg/WrenchStamped
  - message_count: 27
    topic_metadata:
      name: /sim2real/policy/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 271
    topic_metadata:
      name: /joint_states
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 55
    topic_metadata:
      name: /sim2real/recorded/policy/setpoint
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 55
    topic_metadata:
      name: /sim2real/policy/tick
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 3
    topic_metadata:
      name: /sim2real/guard/state
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 55
    topic_metadata:
      name: /sim2real/recorded/guard/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 2
    topic_metadata:
      name: /sim2real/recorded/residual/weights
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/UInt8MultiArray
  - message_count: 1
    topic_metadata:
      name: /part_pose
      offered_qos_profiles: ''
      serialization_format: cdr
      type: geometry_msgs/msg/PoseStamped
  version: 5
