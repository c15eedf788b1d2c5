"""Runs one of Optuna's samplers on one function of functions_test.go, and prints its searches as JSON.

Usage: run_optuna.py FUNCTION SAMPLER SEEDS TRIALS AT_ONCE NOISE PARAMETERS
"""

from __future__ import annotations

import json
import math
import random
import sys
from typing import Any, Callable

import cmaes
import optuna


class CMA(cmaes.CMA):  # type: ignore[misc]
    """Lets Optuna use cmaes 0.8, which lacks an option that is off by default."""

    def __init__(self, lr_adapt: bool, **options: object) -> None:
        assert not lr_adapt
        super().__init__(**options)


def sphere(x: list[float]) -> float:
    return sum(v * v for v in x)


def rosenbrock(x: list[float]) -> float:
    return sum(sphere([10 * (b - a * a), 1 - a]) for a, b in zip(x, x[1:]))


def ackley(x: list[float]) -> float:
    waves = sum(math.cos(2 * math.pi * v) for v in x)
    return 20 + math.e - 20 * math.exp(-0.2 * math.sqrt(sphere(x) / len(x))) - math.exp(waves / len(x))


def mixed_sphere(x: list[float]) -> float:
    return sphere([math.log10(x[0]) + 4, (x[1] - 6) / 3]) + x[2]


def hartmann(x: list[float]) -> float:
    depths = [1, 1.2, 3, 3.2]
    steepness: list[list[float]] = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    distances = [sum(a * (v - c / 1e4) ** 2 for a, v, c in zip(row, x, centre)) for row, centre in zip(steepness, centres)]
    return 3.32237 - sum(depth * math.exp(-distance) for depth, distance in zip(depths, distances))


def styblinski_tang(x: list[float]) -> float:
    return sum((v**4 - 16 * v * v + 5 * v) / 2 + 39.166166 for v in x)


def levy(x: list[float]) -> float:
    ws = [(v + 3) / 4 for v in x]
    ripples = [10 * math.sin(math.pi * w + 1) ** 2 for w in ws[:-1]] + [math.sin(2 * math.pi * ws[-1]) ** 2]
    return math.sin(math.pi * ws[0]) ** 2 + sum((w - 1) ** 2 * (1 + ripple) for w, ripple in zip(ws, ripples))


def rastrigin(x: list[float]) -> float:
    return sum(v * v + 10 - 10 * math.cos(2 * math.pi * v) for v in x)


FUNCTIONS: dict[str, Callable[[list[float]], float]] = {
    "Noisy sphere": sphere,
    "Ackley": ackley,
    "Rosenbrock": rosenbrock,
    "Mixed sphere": mixed_sphere,
    "Hartmann": hartmann,
    "Styblinski-Tang": styblinski_tang,
    "Noisy Levy": levy,
    "Mixed Rastrigin": rastrigin,
}


def suggest(trial: optuna.Trial, parameter: dict[str, Any]) -> float:
    name, space = parameter["name"], parameter["feasibleSpace"]
    if "list" in space:
        return float(trial.suggest_categorical(name, space["list"]))
    if parameter["parameterType"] == "int":
        return float(trial.suggest_int(name, int(space["min"]), int(space["max"])))
    return float(trial.suggest_float(name, float(space["min"]), float(space["max"]), log=space.get("distribution") == "logUniform"))


def main() -> None:
    function, sampler = FUNCTIONS[sys.argv[1]], sys.argv[2]
    seeds, trials, at_once = map(int, sys.argv[3:6])
    noise, parameters = float(sys.argv[6]), json.loads(sys.argv[7])
    if not hasattr(cmaes, "CMAwM"):
        # Optuna only asks whether its optimizer is one of these.
        cmaes.CMA, cmaes.CMAwM = CMA, type("CMAwM", (), {})
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searches = []
    for seed in range(seeds):
        luck = random.Random(seed)
        study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        running: list[tuple[optuna.Trial, list[float]]] = []
        finished: dict[int, dict[str, object]] = {}
        while len(finished) < trials:
            while len(running) < at_once and len(running) + len(finished) < trials:
                trial = study.ask()
                running.append((trial, [suggest(trial, p) for p in parameters]))
            trial, x = running.pop(luck.randrange(min(len(running), 3)))
            seen = function(x) + luck.gauss(0, noise)
            study.tell(trial, seen)
            finished[trial.number] = {"x": x, "truth": function(x), "seen": seen}
        searches.append([finished[number] for number in range(trials)])
    json.dump(searches, sys.stdout)


if __name__ == "__main__":
    main()
