import pytest
from random_cases import random_case, run_case
from reference import Reference


@pytest.mark.parametrize("seed", range(150))
def test_the_core_agrees_with_the_reference_on_every_delivery(seed):
    case = random_case(seed)
    results, expected = run_case(case), Reference(case)
    gpus, links = results.table("gpus"), results.table("links")
    ports = [port for ports in expected.ports for port in ports]
    assert gpus["finish_ps"].tolist() == expected.finish_ps
    assert gpus["received_bytes"].tolist() == expected.received_bytes
    assert gpus["wait_ps"].tolist() == [expected.wait_ps(gpu) for gpu in range(case.gpus)]
    assert links["busy_ps"].tolist() == [port.busy_ps for port in ports]
    assert links["payload_bytes"].tolist() == [port.payload_bytes for port in ports]
    assert results.digest == expected.digest()


@pytest.mark.parametrize("seed", range(30))
def test_bursts_carry_the_same_bytes_over_the_same_links(seed):
    case = random_case(seed)
    links = run_case(case, burst_bytes=1_024).table("links")
    ports = [port for ports in Reference(case).ports for port in ports]
    assert links["payload_bytes"].tolist() == [port.payload_bytes for port in ports]
    assert links["busy_ps"].tolist() == [port.busy_ps for port in ports]
