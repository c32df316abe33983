"""Gymnasium's classic control tasks for many episodes at once, which makes rollouts cheap."""

import numpy as np

from tests.support.worlds import World

GAMMA = 0.99
STEPS = 400
"""An episode that lasts this long is taken never to end. Under 2% of the weight lies beyond."""


def named(observations):
    return {f"obs{j}": values for j, values in enumerate(observations)}


def _noisy(column, noise):
    """Push in the direction of a velocity, except for a share `noise` of random actions."""

    def logging(s, t):
        return noise / 3 + (1 - noise) * np.eye(3)[2 * (s[column] > 0)]

    return logging


def _balance(rng, s, a, t):
    x, speed, angle, spin = s.values()
    cos, sin = np.cos(angle), np.sin(angle)
    push = (20.0 * a - 10 + 0.05 * spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    rates = np.array([speed, push - 0.05 * turn * cos / 1.1, spin, turn])
    following = np.array([x, speed, angle, spin]) + 0.02 * rates
    falls = (np.abs(following[0]) > 2.4) | (np.abs(following[2]) > np.radians(12))
    return named(following), np.ones(len(a)), falls


def _drive(rng, s, a, t):
    x, speed = s.values()
    speed = np.clip(speed + 0.001 * (a - 1) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    x = np.clip(x + speed, -1.2, 0.6)
    speed = np.where((x == -1.2) & (speed < 0), 0, speed)
    return named([x, speed]), -np.ones(len(a)), (x >= 0.5) & (speed >= 0)


def _joint_rates(joints, torque):
    first, second, spin1, spin2 = joints
    cos, sin = np.cos(second), np.sin(second)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    pull2 = 4.9 * np.sin(first + second)
    pull1 = -sin * spin2 * (0.5 * spin2 + spin1) + 14.7 * np.sin(first) + pull2
    force = torque + coupling / inertia * pull1 - 0.5 * spin1**2 * sin - pull2
    turn2 = force / (1.25 - coupling**2 / inertia)
    return np.array([spin1, spin2, -(coupling * turn2 + pull1) / inertia, turn2])


def _seen(first, second, spin1, spin2):
    return named([np.cos(first), np.sin(first), np.cos(second), np.sin(second), spin1, spin2])


def _swing(rng, s, a, t):
    cos1, sin1, cos2, sin2, *spins = s.values()
    joints = np.array([np.arctan2(sin1, cos1), np.arctan2(sin2, cos2), *spins])
    k1 = _joint_rates(joints, a - 1)
    k2 = _joint_rates(joints + 0.1 * k1, a - 1)
    k3 = _joint_rates(joints + 0.1 * k2, a - 1)
    k4 = _joint_rates(joints + 0.2 * k3, a - 1)
    first, second, spin1, spin2 = joints + 0.2 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    is_up = -np.cos(first) - np.cos(first + second) > 1
    spins = np.clip(spin1, -4 * np.pi, 4 * np.pi), np.clip(spin2, -9 * np.pi, 9 * np.pi)
    return _seen(first, second, *spins), is_up - 1.0, is_up


CARTPOLE = World(lambda rng, n: named(rng.uniform(-0.05, 0.05, (4, n))), _balance, GAMMA, None, 2)
MOUNTAIN_CAR = World(
    lambda rng, n: named([rng.uniform(-0.6, -0.4, n), np.zeros(n)]),
    _drive,
    GAMMA,
    n_actions=3,
    logging=_noisy("obs1", 0.3),
)
ACROBOT = World(
    lambda rng, n: _seen(*rng.uniform(-0.1, 0.1, (4, n))),
    _swing,
    GAMMA,
    n_actions=3,
    logging=_noisy("obs5", 0.5),
)
