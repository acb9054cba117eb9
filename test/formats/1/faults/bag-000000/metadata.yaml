rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  duration:
    nanoseconds: 9598000000
  files:
  - duration:
      nanoseconds: 9598000000
    message_count: 3236
    path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798607030308387460
  message_count: 3236
  relative_file_paths:
  - bag_0.mcap
  starting_time:
    nanoseconds_since_epoch: 1798607030308387460
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 174
    topic_metadata:
      name: /sim2real/guard/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 961
    topic_metadata:
      name: /joint_states
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 92
    topic_metadata:
      name: /sim2real/policy/journal
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 481
    topic_metadata:
      name: /sim2real/recorded/policy/setpoint
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  - message_count: 481
    topic_metadata:
      name: /sim2real/policy/tick
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 21
    topic_metadata:
      name: /sim2real/guard/state
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/String
  - message_count: 1026
    topic_metadata:
      name: /sim2real/recorded/guard/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
  version: 5
