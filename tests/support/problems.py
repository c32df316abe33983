"""Problems whose true values are known."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Problem:
    """Transitions in episode order, and states at which the true value is known."""

    phi: np.ndarray
    phi_next: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    episode: np.ndarray
    gamma: float
    test_phi: np.ndarray = field(default=None, repr=False)
    test_values: np.ndarray = field(default=None, repr=False)
    policy_value: float | None = None

    def arrays(self, rows=slice(None)):
        """The fields of an upload, which are also the arguments of `sparsetd.fit`."""
        names = ("phi", "phi_next", "rewards", "terminated", "episode")
        return {name: getattr(self, name)[rows] for name in names}

    def error(self, weights):
        """The root mean square error of the values that `weights` predicts."""
        return float(np.sqrt(np.mean((self.test_phi @ weights - self.test_values) ** 2)))


def sample_rows(probabilities, rng):
    """One draw from each row of `probabilities`."""
    below = probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))
    return below.sum(axis=1).clip(max=probabilities.shape[1] - 1)


def linear_system(n, k, *, gamma=0.9, episode_length=50, head_start=0.0, seed=0):
    """AR(1) features, correlated in groups of ten, of which ten carry the reward.

    Episodes are cut off, so A + Aᵀ can be indefinite. `head_start` moves first states toward
    reward, which makes the policy's value positive and so shows the bias of shrinkage.
    """
    rng = np.random.default_rng(seed)
    persistence, n_episodes = 0.8, n // episode_length

    def draw(*shape):
        shared = np.repeat(rng.standard_normal((*shape, -(-k // 10))), 10, axis=-1)[..., :k]
        return (rng.standard_normal((*shape, k)) + shared) / np.sqrt(2)

    states = draw(n_episodes, episode_length + 1)
    states[:, 1:] *= np.sqrt(1 - persistence**2)
    for t in range(episode_length):
        states[:, t + 1] += persistence * states[:, t]
    theta = np.zeros(k)
    theta[rng.choice(k, 10, replace=False)] = rng.choice([-1, 1], 10) * rng.uniform(0.15, 0.5, 10)
    states += head_start * np.outer(persistence ** np.arange(episode_length + 1), np.sign(theta))
    phi, test_phi = states[:, :-1].reshape(-1, k), draw(1000)
    return Problem(
        phi=phi,
        phi_next=states[:, 1:].reshape(-1, k),
        rewards=phi @ theta + rng.standard_normal(len(phi)),
        terminated=np.zeros(len(phi), bool),
        episode=np.repeat(np.arange(n_episodes), episode_length),
        gamma=gamma,
        test_phi=test_phi,
        test_values=test_phi @ theta / (1 - gamma * persistence),
        policy_value=head_start * float(np.abs(theta).sum()) / (1 - gamma * persistence),
    )


def complete_episodes(n, k, *, episode_length=10, **options):
    """`linear_system` with every episode terminated, which keeps A + Aᵀ positive semidefinite."""
    p = linear_system(n, k, episode_length=episode_length, **options)
    last = np.arange(n) % episode_length == episode_length - 1
    return Problem(p.phi, p.phi_next, p.rewards, last, p.episode, p.gamma)


def corrupted_chain(*, n_noise=800, n_episodes=20, seed=0):
    """The 20-state chain of Geist et al. 2012, section 5.2: a constant, 5 RBFs, then noise."""
    rng = np.random.default_rng(seed)
    gamma, length, grid = 0.9, 20, np.arange(20)
    moves = np.zeros((20, 20))
    direction = np.where(grid < 10, -1, 1)
    np.add.at(moves, (grid, (grid + direction).clip(0, 19)), 0.9)
    np.add.at(moves, (grid, (grid - direction).clip(0, 19)), 0.1)
    reward = np.isin(grid, (0, 19)).astype(float)
    values = np.linalg.solve(np.eye(20) - gamma * moves, reward)
    basis = np.c_[np.ones(20), np.exp(-(((grid[:, None] - np.linspace(0, 19, 5)) / 5) ** 2))]

    def features(states):
        return np.concatenate([basis[states], rng.standard_normal((*states.shape, n_noise))], -1)

    walk = [rng.integers(20, size=n_episodes)]
    for _ in range(length):
        walk.append(sample_rows(moves[walk[-1]], rng))
    states, test_states = np.array(walk).T, rng.integers(20, size=500)
    seen = features(states)
    return Problem(
        phi=seen[:, :-1].reshape(-1, 6 + n_noise),
        phi_next=seen[:, 1:].reshape(-1, 6 + n_noise),
        rewards=reward[states[:, :-1].ravel()],
        terminated=np.zeros(n_episodes * length, bool),
        episode=np.repeat(np.arange(n_episodes), length),
        gamma=gamma,
        test_phi=features(test_states),
        test_values=values[test_states],
        policy_value=float(values.mean()),
    )


def random_mdp(n, length, *, gamma=0.9, n_states=150, k=None, n_noise=0, seed=0):
    """Cut-off walks on a ring with random jumps, with noisy rewards that vary along the ring.

    The features are one-hot or, given `k`, a constant and k bumps on the ring. Noise follows.
    """
    rng = np.random.default_rng(seed)
    grid, moves = np.arange(n_states), np.zeros((n_states, n_states))
    for _ in range(4):
        np.add.at(
            moves, (grid, (grid + rng.integers(-6, 9, n_states)) % n_states), rng.random(n_states)
        )
    moves = 0.97 * moves / moves.sum(axis=1, keepdims=True) + 0.03 / n_states
    angle = 2 * np.pi * grid / n_states
    reward = 0.5 + sum(np.sin(f * angle + rng.uniform(0, 7)) / f for f in (1, 2, 5))
    values = np.linalg.solve(np.eye(n_states) - gamma * moves, reward)
    basis = np.eye(n_states)
    if k:
        basis = np.c_[
            np.ones(n_states), np.exp(k * (np.cos(angle[:, None] - rng.uniform(0, 7, k)) - 1))
        ]

    def features(states):
        return np.concatenate([basis[states], rng.standard_normal((*states.shape, n_noise))], -1)

    walk = [rng.integers(n_states, size=n // length)]
    for _ in range(length):
        walk.append(sample_rows(moves[walk[-1]], rng))
    states = np.array(walk).T
    seen, visited = features(states), np.linalg.matrix_power(moves, 1000)[0]
    return Problem(
        phi=seen[:, :-1].reshape(n, -1),
        phi_next=seen[:, 1:].reshape(n, -1),
        rewards=reward[states[:, :-1].ravel()] + rng.standard_normal(n),
        terminated=np.zeros(n, bool),
        episode=np.repeat(np.arange(n // length), length),
        gamma=gamma,
        test_phi=features(np.tile(grid, 5)),
        test_values=np.tile(values, 5),
        policy_value=float(visited @ values if length == n else values.mean()),
    )


def dense_weights(n, k, *, seed=0):
    """Independent AR(1) features of mixed persistence, every one of which carries some reward."""
    rng = np.random.default_rng(seed)
    gamma, length, persistence = 0.9, 25, rng.uniform(0.3, 0.9, k)
    states = rng.standard_normal((n // length, length + 1, k))
    states[:, 1:] *= np.sqrt(1 - persistence**2)
    for t in range(length):
        states[:, t + 1] += persistence * states[:, t]
    theta, test_phi = rng.standard_normal(k) / np.sqrt(k), rng.standard_normal((1000, k))
    phi = states[:, :-1].reshape(n, k)
    return Problem(
        phi=phi,
        phi_next=states[:, 1:].reshape(n, k),
        rewards=phi @ theta + rng.standard_normal(n),
        terminated=np.zeros(n, bool),
        episode=np.repeat(np.arange(n // length), length),
        gamma=gamma,
        test_phi=test_phi,
        test_values=test_phi @ (theta / (1 - gamma * persistence)),
        policy_value=0.0,
    )


def one_hot_walk(n, n_states, *, seed=0):
    """Sparse (phi, phi_next, rewards) from a random MDP with five successors to a state."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(n_states, size=(n_states, 5))
    reward = rng.standard_normal(n_states) * (rng.random(n_states) < 0.02)
    state = rng.integers(n_states, size=n)
    after = successors[state, rng.integers(5, size=n)]
    identity = sp.eye_array(n_states, format="csr")
    return identity[state], identity[after], reward[state]


def boyan_chain():
    """Boyan's 13 states with four hat features, each transition once. Weights: -24, -16, -8, 0."""
    hats = np.maximum(0, 1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4)
    rows = [(s, s - step, -3.0) for s in range(2, 13) for step in (1, 2)]
    rows += [(1, 0, -2.0), (1, 0, -2.0), (0, 0, 0.0)]
    state, after, rewards = (np.array(column) for column in zip(*rows, strict=True))
    return {
        "phi": hats[state],
        "phi_next": hats[after],
        "rewards": rewards,
        "terminated": state == 0,
    }
