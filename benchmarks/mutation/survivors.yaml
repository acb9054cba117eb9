# Mutants that no test kills, each as run.py prints it, under the reason why none needs to.
- why: They differ only where a measured float equals its threshold to the last bit.
  mutants: |
    monitor.InputMonitor.on_stall: now - since > _STALL_SHARE * self.limits.silence -> now - since >= _STALL_SHARE * self.limits.silence
    start.DelayProbe.advance: elapsed >= _MIN_PROBE_SECONDS -> elapsed > _MIN_PROBE_SECONDS
    motion.Interpolator._advance: share < 1 -> share <= 1
    sensor_monitors.FrozenSensorDetector.update: change * self._change < -_MIN_REVERSAL -> change * self._change <= -_MIN_REVERSAL
    sensor_monitors.FrozenSensorDetector.frozen_for: self._noise > _NOISY_SHARE -> self._noise >= _NOISY_SHARE
    tracking.TrackingMonitor._frozen_fault: np.max(np.abs(target - self._target_at_change) * limits.followed) <= _NOTICEABLE_RAD -> np.max(np.abs(target - self._target_at_change) * limits.followed) < _NOTICEABLE_RAD
    limiters.CommandLimiter._limit_acceleration: np.abs(scaled) > arriving -> np.abs(scaled) >= arriving
    load.LoadMonitor.contact_direction: along > MIN_ADVANCE_M -> along >= MIN_ADVANCE_M
    running_stop.RunningStop._is_near: grown > _LEAD_MARGIN_RAD -> grown >= _LEAD_MARGIN_RAD
    running_stop.RunningStop._is_near: -grown * (1 - self._gripping) > _NEAR_RAD -> -grown * (1 - self._gripping) >= _NEAR_RAD
    running_stop.RunningStop._is_near: np.abs(measured - self._settled_position).max() > self._moved_limit -> np.abs(measured - self._settled_position).max() >= self._moved_limit
    sensor_monitors.UnreportedTurn.add: math.hypot(*total.tolist()) > _MAX_UNREPORTED_TURN_RAD -> math.hypot(*total.tolist()) >= _MAX_UNREPORTED_TURN_RAD
    tracking.TrackingMonitor._explained_by_weight: np.abs(measured - self._stuck_position) > _SWINGING_RAD -> np.abs(measured - self._stuck_position) >= _SWINGING_RAD
    tracking.TrackingMonitor._explained_by_weight: np.abs(share - 1) < _STALL_MARGIN -> np.abs(share - 1) <= _STALL_MARGIN
    tracking.TrackingMonitor._explained_by_weight: share > 1 - _STALL_MARGIN -> share >= 1 - _STALL_MARGIN
    tracking.TrackingMonitor.check: unanswered <= _NOTICEABLE_RAD -> unanswered < _NOTICEABLE_RAD
    wrench_sign.WrenchSignTest.update: math.hypot(*force) > self._contact_size -> math.hypot(*force) >= self._contact_size
    feedback_monitors.StuckEncoderDetector._learn_noise: change * self._change < -_MIN_REVERSAL -> change * self._change <= -_MIN_REVERSAL
    feedback_monitors.StuckEncoderDetector._learn_noise: self._noise <= _NOISY_SHARE -> self._noise < _NOISY_SHARE
    feedback_monitors.StuckEncoderDetector._quiet_seconds: self._noise > _NOISY_SHARE -> self._noise >= _NOISY_SHARE
    wrench_sign.WrenchSignTest._follow_contact: math.dist(point, self._contact.point) > _MAX_TRAVEL_M -> math.dist(point, self._contact.point) >= _MAX_TRAVEL_M
    wrench_sign.WrenchSignTest._follow_contact: turn > _MAX_TURN_RAD -> turn >= _MAX_TURN_RAD
    wrench_sign.WrenchSignTest.update: math.hypot(*contact.impulse) > momentum -> math.hypot(*contact.impulse) >= momentum
    wrench_sign._Contact.vote: abs(along) > max(_MIN_ALIGNMENT * math.hypot(*advance), MIN_ADVANCE_M) -> abs(along) >= max(_MIN_ALIGNMENT * math.hypot(*advance), MIN_ADVANCE_M)
    wrench_sign._Contact.vote: now - self.voted_at > _STAGE_SECONDS -> now - self.voted_at >= _STAGE_SECONDS
    contact_estimator.ContactEstimator.misfit: payload_scatter < _MAX_PAYLOAD_SCATTER -> payload_scatter <= _MAX_PAYLOAD_SCATTER
    contact_estimator.ContactEstimator.update: self._load > max(2 * self._judged_load, _MIN_LOAD) -> self._load >= max(2 * self._judged_load, _MIN_LOAD)
    effort_hold.EffortHold._watch_swings: delays < _MAX_DELAY_SECONDS -> delays <= _MAX_DELAY_SECONDS
    effort_hold.EffortHold._correct_share: abs(fallen) > _EVIDENCE_SECONDS ** 2 / 2 -> abs(fallen) >= _EVIDENCE_SECONDS ** 2 / 2
    effort_hold.EffortHold._correct_share: speed ** 2 > 2 * abs(fallen) * _EVIDENCE_SHARE -> speed ** 2 >= 2 * abs(fallen) * _EVIDENCE_SHARE
    drive_limiter.DriveLimiter._limit_velocity: np.abs(velocity - last) > change -> np.abs(velocity - last) >= change
- why: Any tiny number works, and more bisections are only slower.
  mutants: |
    stops: _TINY_SECONDS = 1e-12 -> _TINY_SECONDS = 2e-12
    motion: _MIN_STEP_SECONDS = 1e-06 -> _MIN_STEP_SECONDS = 2e-06
    sensor_monitors: _MIN_REVERSAL = 1e-12 -> _MIN_REVERSAL = 2e-12
    step_limits: _BISECTIONS = 10 -> _BISECTIONS = 20
    feedback_monitors: _MIN_REVERSAL = 1e-12 -> _MIN_REVERSAL = 2e-12
    effort_hold: _TINY = 1e-09 -> _TINY = 2e-09
    effort_hold.EffortHold._control: fall + _TINY -> fall - _TINY
    effort_hold.EffortHold._control: self._model.mass_matrix(measured) + _TINY * np.eye(len(held)) -> self._model.mass_matrix(measured) - _TINY * np.eye(len(held))
- why: The rest of the condition implies the part that is left out, which is there for the type checker.
  mutants: |
    guard.Guard.on_feedback: signal is joints.last and joints.last and (joints.fault is None) -> signal is joints.last and joints.fault is None
    guard.Guard.on_setpoint: usable and motion and joints -> usable and motion
    guard.Guard.poll: self._motion and self.state is GuardState.STARTING -> self.state is GuardState.STARTING
    guard.Guard.enable: problem or joints is None -> problem
    motion.Motion.check_tracking: self._dead_joints and self._dead_joints.check(self.command, joints, delay, now) -> self._dead_joints.check(self.command, joints, delay, now)
    stop_controller.StopController._end_velocities: np.abs(joints.velocity) * limits.servo.mode_masks['velocity'] if joints else 0.0 -> np.abs(joints.velocity) * limits.servo.mode_masks['velocity'] if joints else 1.0
    stop_controller.StopController.command: command and effort is not None -> effort is not None
    guard.Guard.on_feedback: previous and target is not None and (joints.pause > away_seconds(self.limits)) -> target is not None and joints.pause > away_seconds(self.limits)
    wrench_sign.WrenchSignTest._follow_contact: self._free_force is None or turn > _MAX_TURN_RAD -> turn > _MAX_TURN_RAD
- why: The first value is replaced before it can matter.
  mutants: |
    monitor.InputMonitor: _stalled_at: float = -math.inf -> _stalled_at: float = math.inf
    sensor_monitors.FrozenSensorDetector: _changed_at: float = 0.0 -> _changed_at: float = 1.0
    stop_controller.StopController: _policy_in_control: bool = False -> _policy_in_control: bool = True
    running_stop.RunningStop: _has_drive: bool = False -> _has_drive: bool = True
    running_stop.RunningStop: _seen_lead: Vector | float = 0.0 -> _seen_lead: Vector | float = 1.0
    running_stop.RunningStop: _lowest: Vector | float = -math.inf -> _lowest: Vector | float = math.inf
    stop_controller.StopController: _gripped_at: Vector | float = 0.0 -> _gripped_at: Vector | float = 1.0
    tracking.TrackingMonitor: _sag_share: float = 1.0 -> _sag_share: float = 2.0
    running_stop.RunningStop._would_drop_arm: self._found_at = measured -> pass
    wrench_sign.WrenchSignTest._follow_contact: turn = math.inf -> pass
    running_stop.RunningStop: _gripping: Vector | float = 0.0 -> _gripping: Vector | float = 1.0
    feedback_monitors.LatenessMonitor: _stamp_at: float = -math.inf -> _stamp_at: float = math.inf
    feedback_monitors.StuckEncoderDetector: _updated_at: float = 0.0 -> _updated_at: float = 1.0
    wrench_sign.WrenchSignTest: _contact_size: float = 0.0 -> _contact_size: float = 1.0
    wrench_sign.WrenchSignTest.update: 0.0 if self._updated_at is None else now - self._updated_at -> 1.0 if self._updated_at is None else now - self._updated_at
    effort_hold.EffortHold.__init__: np.full_like(zeros, -math.inf) -> np.full_like(zeros, math.inf)
- why: With no force limit there is no estimator, and only the estimator's code reads the limit.
  mutants: |
    load.LoadMonitor._max_force: self.limits.force or math.inf -> self.limits.force
- why: The first message's change is within the limit either way.
  mutants: |
    sensor_monitors.OdometryMonitor.check: 0.0 if self._last is None else math.dist(linear.tolist(), self._last.tolist()) -> 1.0 if self._last is None else math.dist(linear.tolist(), self._last.tolist())
- why: A step of zero fits any room.
  mutants: |
    limiters.CommandLimiter.limit: step > 0 -> step >= 0
- why: Each joint has a moving target or a velocity, never both, and only the size of the sum is used.
  mutants: |
    stops.plan_stop: context.velocity + velocity -> context.velocity - velocity
- why: The constant is 1.
  mutants: |
    start.DelayProbe._draw_pulses: elapsed / _GROWTH_SECONDS -> elapsed * _GROWTH_SECONDS
    tracking.TrackingMonitor.check: -seconds / VELOCITY_MEMORY_SECONDS -> -seconds * VELOCITY_MEMORY_SECONDS
    feedback_monitors.StuckEncoderDetector.update: -seconds / _TRAVEL_MEMORY_SECONDS -> -seconds * _TRAVEL_MEMORY_SECONDS
- why: A force too large for a float, divided by its infinite size, is zero, and backs off by nothing.
  mutants: |
    load.LoadMonitor.contact_direction: threshold < math.hypot(*force) < math.inf -> threshold < math.hypot(*force) <= math.inf
- why: The probe's signs are random, so either works, and dividing by 1 or -1 equals multiplying by it.
  mutants: |
    motion.Motion.follow: wanted + self.probe.offset -> wanted - self.probe.offset
    start.DelayProbe.advance: self._step * (-1) ** (self._ticks // self._pulse_ticks) -> self._step / (-1) ** (self._ticks // self._pulse_ticks)
    start.DelayProbe._draw_pulses: limits.probe * self._rng.choice((-1, 1), len(limits.probe)) -> limits.probe / self._rng.choice((-1, 1), len(limits.probe))
- why: The condition only saves work that would change nothing.
  mutants: |
    limiters.CommandLimiter._limit_acceleration: not limits.floating and np.count_nonzero(within != step) -> not limits.floating
    limiters.CommandLimiter._shorten: self.limits.floating or not np.count_nonzero(within != step) -> self.limits.floating
    limiters.CommandLimiter._limit_tool: self.sag_share and limits.workspace -> limits.workspace
    stop_controller.StopController._remember_grip: self.limits.gripping.any() and (joints := self._monitor.joints.last) -> (joints := self._monitor.joints.last)
    stop_controller.StopController.command: self._grip and interlocks.second_writer(now) -> interlocks.second_writer(now)
    tracking.TrackingMonitor._explained_by_weight: self._sag_share > _MIN_SAG_SHARE and limits.weak.any() -> self._sag_share > _MIN_SAG_SHARE
    tracking.TrackingMonitor.check: frozen or np.count_nonzero(near) == near.size -> frozen
    feedback_monitors.StuckEncoderDetector.update: distance > limits.jump -> distance >= limits.jump
    feedback_monitors.StuckEncoderDetector.update: self.fault is None and 'effort' in limits.servo.modes -> self.fault is None
- why: A clipped step lies between the scaled one and one that arrives, so only rounding makes it longer.
  mutants: |
    limiters.CommandLimiter._limit_acceleration: np.abs(within) < np.abs(scaled) -> np.abs(within) <= np.abs(scaled)
    limiters.CommandLimiter._limit_acceleration: np.abs(within) -> within
- why: A reading that must change is never taken to be at rest.
  mutants: |
    joint_monitor.JointMonitor.repeated_for: may_rest=False -> may_rest=True
- why: No reading has more than three absent torques.
  mutants: |
    sensor_monitors.WrenchMonitor: _absent_torques: int = 3 -> _absent_torques: int = 6
- why: Only the size of this sum, which starts at zero, is used.
  mutants: |
    wrench_sign.WrenchSignTest.update: contact.impulse + change * seconds -> contact.impulse - change * seconds
    dead_joints.DeadJointDetector.check: self._travel + missed -> self._travel - missed
- why: The dataclass has copied this default before the mutant is applied.
  mutants: |
    limits: np.bool_(False) -> np.bool_(True)
- why: The condition around it has ruled out zero.
  mutants: |
    effort_hold.EffortHold._correct_share: fallen > 0 -> fallen >= 0
