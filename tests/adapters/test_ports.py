import socket

import pytest

from adapters.programs.ports import reserve_port


def test_a_reserved_port_is_not_given_out_again():
    """Linux picks among some 7,000 ports at random, so 500 unreserved picks would hold about 17 repeats."""
    ports = [reserve_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)


def test_a_reserved_port_refuses_clients_until_its_server_listens():
    address = ("127.0.0.1", reserve_port())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    with socket.create_server(address), socket.create_connection(address) as client:
        assert client.getpeername() == address


def test_the_preferred_port_is_kept_unless_a_server_listens_on_it():
    port = reserve_port()
    assert reserve_port(port) == port
    with socket.create_server(("127.0.0.1", port)):
        assert reserve_port(port) != port
