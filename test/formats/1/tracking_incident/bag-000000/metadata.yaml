rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 5990000000
  files:
  - duration:
      nanoseconds: 5990000000
    message_count: 1615
    path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798607026486136489
  message_count: 1615
  relative_file_paths:
  - bag_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1798607026486136489
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 600
    topic_metadata:
      name: /joint_states
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 300
    topic_metadata:
      name: /sim2real/recorded/policy/setpoint
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 300
    topic_metadata:
      name: /sim2real/policy/tick
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 301
    topic_metadata:
      name: /sim2real/recorded/guard/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 56
    topic_metadata:
      name: /sim2real/policy/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 56
    topic_metadata:
      name: /sim2real/guard/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 1
    topic_metadata:
      name: /sim2real/recorded/residual/weights
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/UInt8MultiArray
  - message_count: 1
    topic_metadata:
      name: /sim2real/guard/state
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  version: 5
