"""The classes that format 1 snapshots hold, and their names and attributes in format 2."""

from typing import Any

_EPISODIC = "corrector:residual umpire:success_detector began:began_at"
_RESIDUAL = (
    "author:provenance ladder:promotion told:unsent_experience dials:settings shelf:standby "
    "steps:reported_steps open:in_episode"
)

# For each class: its stored name in format 2, and then each renamed attribute as `old:new`, with no
# leading underscore. An attribute that format 2 does not declare is ignored when it is restored.
RENAMED = {
    # The robot and its sensors.
    "BaseEstimator": "base_motion_estimator",
    "BaseMotion": "base_motion",
    "Frame": "image",
    "Goal": "goal",
    "Imu": "imu",
    "Inbox": "input_buffer needs_camera:keeps_image moves:needs_base_velocity heard:received_at",
    "JointAssembler": "joint_state_assembler strangers:unknown_names unused:optional "
    "heard:received_at joints:joint_indices places:message_indices paces:has_first_joint "
    "whole:has_all_joints unknown:nan_row",
    "JointSample": "joint_sample",
    "JointTargets": "joint_targets tuning:profile",
    "Needs": "required_inputs",
    "Odometry": "odometry",
    "Senses": "robot_observation",
    "Servo": "servo",
    # The policy.
    "Network": "network overdue:overdue_run",
    "Observer": "observation_builder",
    "Past": "policy_history notes:term_memories",
    "Pilot": "policy",
    "Stack": "term_stack sources_cache:shift_cache",
    "ToolController": "tool_controller",
    # The policy's runtime, and swaps.
    "Audition": "shadow_trial seat:candidate since:started_at filling:fill_seconds heard:elapsed "
    "allowed:max_difference squares:sum_of_squares",
    "Cadence": "tick_scheduler",
    "Crew": "swap_manager tunings:profiles audition:trial cue:shadow_input news:log_messages "
    "seats:policy_count cues:input_count",
    "Cue": "shadow_input senses:observation before:last_sent aimless:no_goal model:model_sha256",
    "PolicyLoop": "policy_runtime inbox:inputs crew:swaps pairing:image_sync routine:task "
    "cadence:scheduler state:guard_state bridged:bridged_ticks spare:last_joints",
    "PolicyStation": "policy_runtime served:configured_for",
    "Probation": "probation left:seconds_left shared:was_shared blend:blend_seconds clamp:clamps "
    "allowed:max_difference squares:mean_square answers_for_clamps:fails_on_clamps",
    "Proposal": "proposal",
    "Residuals": "residual_layers dials:settings corrector:task_residual tracker:tracking_residual",
    "Seat": "deployed_policy pilot:policy",
    "Traits": "control_profile steered:takes_velocity",
    "Tunings": "profile_registry traits:profiles changes:limit_changes",
    # Tasks.
    "Changeover": "changeover mouth:hole_pose waited:waited_seconds",
    "EpisodeRoutine": f"goal_episode_task {_EPISODIC} goal:attempt_goal asking:awaiting_goal",
    "Feeling": "hole_centring target:start_target tool:seated_pose offset:target_offset "
    "least:min_offset most:max_offset leg:direction_index",
    "InsertionRoutine": f"insertion_task {_EPISODIC} search:search_enabled mouth:hole_pose "
    "feeling:centring",
    "Move": "straight_move pace:progress",
    "Outcome": "outcome",
    "Pace": "cosine_progress",
    "Resetting": "reset_sequence answer:response poses:remaining_poses leg:segment last:final_pose",
    "Spiral": "spiral_search surface:surface_depth",
    "Umpire": "success_detector said:verdict success:last_message heard_at:last_message_at",
    # Delay compensation.
    "ArmDynamics": "arm_dynamics",
    "ArrivalClock": "arrival_clock moment:arrival_time",
    "CameraDelay": "camera_delay_estimator rows:changes last:previous count:frames "
    "reading:last_reading",
    "CommandLog": "command_log pulls:commands",
    "Compensation": "delay_compensation timing:settings sent:sent_commands "
    "meant:intended_commands tick:pending_tick speed:differenced_velocity",
    "DelayEstimate": "delay_estimate longest:max_delay agreed:agreeing_readings rivals:outliers",
    "DelayFit": "delay_fit limit:effort_limit",
    "Pairing": "image_joint_sync moments:times angles:positions stamp:joint_stamp waiting:views "
    "unmatched:thumbnails",
    "Predictor": "predictor off:disabled joints:joint_count bound:max_offset last:previous",
    "Timing": "delay_settings longest:max_delay",
    "WalkerDynamics": "walker_dynamics path_from:path_start steps_cache:physics_call_cache",
    "_Block": "delay_fit_block",
    "_Forecast": "forecast",
    # Residuals.
    "Actor": "actor",
    "Author": "provenance base:base_sha256",
    "Contest": "ab_trial costs:candidate_costs rivals:baseline_costs unheard:faded_episodes",
    "Corrector": f"task_residual {_RESIDUAL} sight:camera shift:goal_shift bounds:action_bounds "
    "here:tool_in_goal shown:mean_shift step:reported_signals inputs:actor_inputs "
    "views:shift_estimates heard:applied_ticks",
    "Dials": "residual_settings",
    "Experience": "experience author:provenance first:first_step standing:status",
    "Familiarity": "novelty_detector",
    "Gauge": "torque_error_estimator mechanics:nominal",
    "Glimpse": "stamped_image",
    "Ladder": "weight_promotion contest:trial acting:active news:log_messages excess:excess_cost "
    "counts:counts_toward",
    "Mechanics": "nominal_torque_model",
    "Sight": "camera_input trouble:problem last:latest known:latest_familiar pairing:image_sync "
    "began:episode_start seen_at:latest_at known_at:familiar_at",
    "Standing": "promotion_status trying:trial_version",
    "Tracker": f"tracking_residual {_RESIDUAL} mechanics:nominal gauge:estimator "
    "position:position_offset drive:drive_offset used:last_weights left:blend_torque "
    "changed_at:blend_start began:episode_start steps_seen:episode_steps unjudged:blended_steps",
    "Weights": "weights author:provenance familiarity:novelty_detector",
    # The guard.
    "Arrivals": "arrival_times",
    "Clamps": "clamp_counts",
    "ContactEstimator": "contact_estimator weight:gravity reports_weight:reports_gravity "
    "offset:payload",
    "DriveShaper": "drive_limiter",
    "Fault": "fault",
    "Glide": "interpolator sent:command aimed_at:target_at due:due_at",
    "Guard": "guard rehearsal:warmup stood_at:stand_ends_at unreleased:release_mismatch",
    "GuardStation": "guard_runtime tunings:profiles tuning:profile sent_tuning:sent_profile "
    "release:release_differences",
    "Hold": "running_stop stop:trajectory since:began_at moved:moved_limit rest:settled_position "
    "let_go:released",
    "ImuWatch": "imu_monitor repeats:frozen",
    "Interlocks": "interlocks pressed:pressed_estops released:deadman_released held_at:deadman_at "
    "writer:writer_topic",
    "JointWatch": "joint_monitor repeats:frozen heard_at:last_at stamped_at:stamp_changed_at "
    "passed:window_start",
    "LastingClamp": "lasting_clamp_detector near:tolerance",
    "Load": "load_monitor tared_at:tare_position felt:has_efforts",
    "Monitor": "input_monitor wrong:message_faults odometry_silence:odometry_timeout "
    "paused_at:stalled_at",
    "Motion": "motion shaper:position_limiter drive:drive_limiter lasting:lasting_clamp "
    "glide:interpolator",
    "OdometryWatch": "odometry_monitor repeats:frozen",
    "Probe": "delay_probe order:rng began:began_at over:done",
    "Ramp": "start_ramp on_track:tolerance",
    "Reason": "fault_reason",
    "Rehearsal": "warmup_result",
    "Repeats": "frozen_sensor_detector",
    "SafetyLimits": "safety_limits",
    "Shaper": "command_limiter",
    "State": "guard_state",
    "Stop": "stop_trajectory",
    "Stopper": "stop_controller hold:running due:due_at piloted:policy_in_control causes:reasons",
    "Stops": "stop_settings",
    "Tracking": "tracking_monitor heard_at:measured_at owed:drift stuck_at:stuck_position "
    "answered:target_at_change asked_at:target_moved_at",
    "WrenchWatch": "wrench_monitor repeats:frozen",
}

_NO_INTEGERS = ["array", "<i8", [0], "C", ""]
# The attributes, by their names in format 2, that an object in format 1 may lack.
DEFAULTS: dict[str, dict[str, Any]] = {
    "Changeover": {"waited_seconds": 0.0},
    "EpisodeRoutine": {"attempt_goal": None, "awaiting_goal": False},
    "Guard": {"release_mismatch": ""},
    "GuardStation": {"release_differences": None},
    "JointAssembler": {
        "joint_indices": _NO_INTEGERS,
        "message_indices": _NO_INTEGERS,
        "has_first_joint": False,
        "has_all_joints": False,
        "nan_row": ["array", "<f8", [0], "C", ""],
    },
    "Senses": {"sensors": ["dict", [], []]},
}
