"""The address rule is a pure function: no address here is ever contacted."""

import pytest

from adapters.egress.rule import Rule

SETUP = Rule(
    named=["index.corp", "127.0.0.1:7233", "127.0.0.1:8080", "db.corp:5432", "*.cdn.corp"],
    public=True,
    own_addresses=["8.8.4.4", "10.0.0.9"],
    forbidden=[("127.0.0.1", 7233), ("10.0.0.5", 5432)],
)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "224.0.0.1"),
        *("::1", "::", "fe80::1%eth0", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "8.8.4.4"),
    ],
)
def test_an_address_that_is_not_public_is_refused_under_any_name(address):
    assert not SETUP.allows("innocent.example", 443, [address])
    assert not SETUP.allows("innocent.example", 443, ["8.8.8.8", address])


@pytest.mark.parametrize(
    ("host", "port", "address", "allowed"),
    [
        ("public.example", 443, "8.8.8.8", True),
        ("INDEX.corp.", 443, "10.0.0.7", True),
        ("index.corp", 22, "10.0.0.7", False),
        ("a.cdn.corp", 80, "10.0.0.7", True),
        ("evilcdn.corp", 80, "10.0.0.7", False),
        ("127.0.0.1", 8080, "127.0.0.1", True),
        ("127.0.0.1", 8081, "127.0.0.1", False),
        ("127.0.0.1", 7233, "127.0.0.1", False),
        ("db.corp", 5432, "10.0.0.5", False),
    ],
)
def test_a_named_host_may_be_private_but_never_temporal_or_the_store(host, port, address, allowed):
    assert SETUP.allows(host, port, [address]) == allowed


@pytest.mark.parametrize("address", ["127.9.9.9", "::1", "0.0.0.0", "10.0.0.9"])
def test_temporal_is_refused_by_each_of_this_machines_addresses(address):
    assert not Rule(named=["alias:7233"], own_addresses=["10.0.0.9"], forbidden=[("127.0.0.1", 7233)]).allows(
        "alias", 7233, [address]
    )


def test_for_commands_an_unnamed_host_is_not_even_looked_up():
    rule = Rule(named=["api.example"])
    assert rule.may_look_up("api.example", 443) and not rule.may_look_up("secret.leak.example", 443)
    assert not rule.allows("public.example", 443, ["8.8.8.8"])
