rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 15998000000
  files:
  - duration:
      nanoseconds: 15998000000
    message_count: 3752
    path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798607025907693432
  message_count: 3752
  relative_file_paths:
  - bag_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1798607025907693432
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 152
    topic_metadata:
      name: /sim2real/guard/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 174
    topic_metadata:
      name: /sim2real/policy/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 1600
    topic_metadata:
      name: /joint_states
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 608
    topic_metadata:
      name: /sim2real/recorded/policy/setpoint
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 608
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
  - message_count: 607
    topic_metadata:
      name: /sim2real/recorded/guard/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  version: 5
