"""Learned corrections (residuals) that run in the tick, and their promotion. Never imports torch.

A residual has up to two layers. The task layer shifts the policy's goal or its action, and the
joints layer adds torque so that the joints track as the nominal model's do.
"""
