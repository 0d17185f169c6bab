"""GPU 0 computes tiles and streams them to GPU 1. producer-consumer.yaml runs it."""

from eidola_par import Workgroup


def stream(wg: Workgroup, gpu: int, n_gpus: int, tiles: int, tile: str) -> None:
    # Each pair of workgroups counts its tiles in one flag. 32 flags fill a line of 128 B.
    landed = wg.index * 32
    with wg.loop(tiles) as turn:
        if gpu == 0:
            with wg.computing(flops=20e6):
                wg.read(tile)
            wg.put(1, tile, flag=landed, add=True)
        elif gpu == 1:
            wg.wait(landed, turn + 1)
            with wg.computing(flops=5e6):
                wg.read(tile)
            wg.write(tile)
