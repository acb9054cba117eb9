"""The clock-free logic of the policy, the guard and the watchdog, and the events that drive it."""
