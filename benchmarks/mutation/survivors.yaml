# Mutants that no test kills, each as run.py prints it, under the reason why none needs to.
- why: They differ only where a measured float equals its threshold to the last bit.
  mutants: |
    load.ContactEstimator.tare: math.hypot(*self._unexplained) <= math.hypot(*without_gravity) -> math.hypot(*self._unexplained) < math.hypot(*without_gravity)
    monitor.InputMonitor.on_stall: now - since > _STALL_SHARE * self.limits.silence -> now - since >= _STALL_SHARE * self.limits.silence
    start.DelayProbe.advance: elapsed >= _MIN_PROBE_SECONDS -> elapsed > _MIN_PROBE_SECONDS
    motion.Interpolator._advance: share < 1 -> share <= 1
    sensor_monitors.FrozenSensorDetector.update: change * self._change < -_MIN_REVERSAL -> change * self._change <= -_MIN_REVERSAL
    sensor_monitors.FrozenSensorDetector.frozen_for: self._noise > _NOISY_SHARE -> self._noise >= _NOISY_SHARE
    tracking.TrackingMonitor._frozen_fault: np.max(np.abs(target - self._target_at_change) * limits.followed) <= _NOTICEABLE_RAD -> np.max(np.abs(target - self._target_at_change) * limits.followed) < _NOTICEABLE_RAD
- why: Any tiny number works, and more bisections are only slower.
  mutants: |
    stops: _TINY_SECONDS = 1e-12 -> _TINY_SECONDS = 2e-12
    motion: _MIN_STEP_SECONDS = 1e-06 -> _MIN_STEP_SECONDS = 2e-06
    sensor_monitors: _MIN_REVERSAL = 1e-12 -> _MIN_REVERSAL = 2e-12
    step_limits: _BISECTIONS = 10 -> _BISECTIONS = 20
- why: The rest of the condition implies the part that is left out, which is there for the type checker.
  mutants: |
    guard.Guard.on_feedback: signal is joints.last and joints.last and (joints.fault is None) -> signal is joints.last and joints.fault is None
    guard.Guard.on_setpoint: usable and motion and joints -> usable and motion
    guard.Guard.poll: self._motion and self.state is GuardState.STARTING -> self.state is GuardState.STARTING
    guard.Guard.enable: problem or joints is None -> problem
    stop_controller.StopController.command: joints and self._fresh(now) -> self._fresh(now)
- why: The first value is replaced before it can matter.
  mutants: |
    load.ContactEstimator.__init__: self._position = self._unexplained = self._gravity = np.zeros(len(model.joints)) -> pass
    monitor.InputMonitor: _stalled_at: float = -math.inf -> _stalled_at: float = math.inf
    sensor_monitors.FrozenSensorDetector: _changed_at: float = 0.0 -> _changed_at: float = 1.0
    joint_monitor.JointMonitor: _last_at: float = 0.0 -> _last_at: float = 1.0
    stop_controller.StopController: _policy_in_control: bool = False -> _policy_in_control: bool = True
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
- why: This clip only removes the last bit that multiplying and dividing by the horizon may add.
  mutants: |
    limiters.DriveLimiter.limit: np.clip(step / limits.horizon, -limits.velocity, limits.velocity) -> step / limits.horizon
- why: A force too large for a float, divided by its infinite size, is zero, and backs off by nothing.
  mutants: |
    load.LoadMonitor.contact_direction: threshold < math.hypot(*force) < math.inf -> threshold < math.hypot(*force) <= math.inf
- why: The probe's signs are random, so either works, and dividing by 1 or -1 equals multiplying by it.
  mutants: |
    motion.Motion.follow: wanted + self.probe.offset -> wanted - self.probe.offset
    start.DelayProbe.advance: self._step * (-1) ** (self._ticks // self._pulse_ticks) -> self._step / (-1) ** (self._ticks // self._pulse_ticks)
    start.DelayProbe._draw_pulses: limits.probe * self._rng.choice((-1, 1), len(limits.probe)) -> limits.probe / self._rng.choice((-1, 1), len(limits.probe))
