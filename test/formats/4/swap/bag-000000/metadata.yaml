rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 2998000000
  files:
  - duration:
      nanoseconds: 2998000000
    message_count: 811
    path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798700000008399275
  message_count: 811
  relative_file_paths:
  - bag_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1798700000008399275
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 30
    topic_metadata:
      name: /sim2real/guard/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 30
    topic_metadata:
      name: /sim2real/policy/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 300
    topic_metadata:
      name: /joint_states
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 150
    topic_metadata:
      name: /sim2real/recorded/policy/setpoint
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 150
    topic_metadata:
      name: /sim2real/policy/tick
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 2
    topic_metadata:
      name: /sim2real/guard/state
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 149
    topic_metadata:
      name: /sim2real/recorded/guard/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  version: 5
