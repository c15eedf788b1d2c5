"""Fits three weights with JAX on CPUs. Each process has the data for one of them, so none can be learnt without it."""

import os

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather


def main() -> None:
    rank, world = int(os.environ["PROCESS_ID"]), int(os.environ["NUM_PROCESSES"])
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(f"{os.environ['COORDINATOR_ADDRESS']}:{os.environ['COORDINATOR_PORT']}", world, rank)

    gradient = jax.grad(lambda w: (w[rank] - (rank + 1)) ** 2)
    weights = jnp.zeros(world)
    for _ in range(20):
        weights -= 0.25 * process_allgather(gradient(weights)).sum(axis=0)
    print(f"rank {rank} of {world}: weights {' '.join(f'{w:.2f}' for w in weights)}")


if __name__ == "__main__":
    main()
