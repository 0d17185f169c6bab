"""A ring all-reduce that shares its buffer out among paths. multipath.yaml runs it."""

from eidola_par import Algorithm

CHANNELS = {None: 24, "pcie": 4, "network": 4}  # enough to keep each path busy


def all_reduce(plan: Algorithm, n_gpus: int, size: int, pcie: float, network: float) -> None:
    """`pcie` and `network` are those paths' shares of the bytes. NVLink takes the rest."""
    shares = {None: 1 - pcie - network, "pcie": pcie, "network": network}
    paths = [path for path, count in CHANNELS.items() if shares[path] for _ in range(count)]
    for number, path in enumerate(paths):
        piece = round(size * shares[path] / CHANNELS[path] / n_gpus)
        for gpu in range(n_gpus):
            left, right = (gpu - 1) % n_gpus, (gpu + 1) % n_gpus
            channel = plan.channel(gpu, number, path=path)
            channel.step(piece, send=right)
            for _ in range(2 * n_gpus - 3):  # one lap sums the pieces, and one hands them round
                channel.step(piece, recv=left, send=right)
            channel.step(piece, recv=left)
