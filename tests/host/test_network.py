import pytest

from tests.support.cpu_engines.namespace import loopback_namespace


@pytest.mark.slow
def test_hosts_of_one_name_are_told_apart_so_that_their_traffic_is(host, open_host):
    with loopback_namespace() as namespace:
        inside = open_host(exec_prefix=" ".join(namespace.exec_prefix)).identity
    assert inside.hostname == host.identity.hostname
    assert inside.network != host.identity.network == open_host().identity.network
