"""What geth, GoQuorum, Besu and hosted nodes are documented to do, played in front of Anvil."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psutil
import pytest

from fedlda import ServiceError
from fedlda.ledger import provider
from fedlda.ledger.chain import connect

pytestmark = pytest.mark.nodes


def test_a_refused_host_name_is_not_called_bad_credentials(behind):
    with pytest.raises(ServiceError, match=r"host name(?s:.*)--http\.vhosts"):
        behind(eth_chainId=lambda: (403, "invalid host specified\n"))


def test_threads_share_a_few_connections(anvil):
    chains, port = [connect(anvil) for _ in range(3)], int(anvil.rpartition(":")[2])
    together = Barrier(90)

    def ask(number):
        together.wait()
        return chains[number % 3].price()

    with ThreadPoolExecutor(together.parties) as pool:
        assert all(pool.map(ask, range(together.parties)))
    ends = [one.raddr.port for one in psutil.Process().net_connections() if one.raddr]
    assert 0 < ends.count(port) <= provider.CONNECTIONS
