"""What geth, GoQuorum, Besu and hosted nodes are documented to do, played in front of Anvil."""

import pytest

from fedlda import ServiceError

pytestmark = pytest.mark.nodes


def test_a_refused_host_name_is_not_called_bad_credentials(behind):
    with pytest.raises(ServiceError, match=r"host name(?s:.*)--http\.vhosts"):
        behind(eth_chainId=lambda: (403, "invalid host specified\n"))
