"""Addresses and ports, checked before anything is started on them."""

import errno
import ipaddress
import os
import socket

from rung.errors import InputError

LOOPBACK = "127.0.0.1"


def cluster_address(given: str | None) -> str | None:
    """The cluster that `--address` or RAY_ADDRESS names; None for a private Ray."""
    address = given or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def is_about_network(error: OSError) -> bool:
    unreachable = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN, errno.ENOTCONN)
    is_broken = isinstance(error, ConnectionError | TimeoutError | socket.gaierror)
    return is_broken or error.errno in unreachable


def resolve(host: str, option: str) -> str:
    """The host's IPv4 address, with every loopback address given as `LOOPBACK`."""
    try:
        address = socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise InputError(f"{option}: `{host}` is not an IPv4 address or a known name") from None
    return LOOPBACK if ipaddress.ip_address(address).is_loopback else address


def own_address(host: str) -> str:
    """The address of this machine that `--host` names."""
    address = resolve(host, "--host")
    remedy = "give the address by which the other machines reach this one"
    if ipaddress.ip_address(address).is_unspecified:
        raise InputError(f"--host: `{host}` names no one address; {remedy}")
    if address == LOOPBACK and host not in (LOOPBACK, "localhost"):
        raise InputError(f"--host: `{host}` is a loopback address here; {remedy}")
    if not is_own(address):
        raise InputError(f"--host: {address} is not this machine's; {remedy}")
    return address


def is_own(address: str) -> bool:
    try:
        socket.create_server((address, 0)).close()
    except OSError:
        return False
    return True


def head_address(given: str, option: str) -> tuple[str, int]:
    """The address and port of a head, once something answers there."""
    host, _, port = given.partition(":")
    if not host or not (port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(
            f"{option}: `{given}` is not HOST:PORT, as the head printed it (port 6379)"
        )
    address = resolve(host, option), int(port)
    try:
        socket.create_connection(address, timeout=10).close()
    except OSError as error:
        raise InputError(
            f"{option}: nothing answers at {given} ({error.strerror or error}); "
            "a head that other machines reach is started with `rung up --host ADDRESS`"
        ) from None
    return address


def listen(address: str, port: int, option: str) -> socket.socket:
    if not 1024 <= port <= 65535:
        raise InputError(f"{option}: {port} is not a port from 1024 to 65535")
    try:
        return socket.create_server((address, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} is taken; choose another with {option}") from None
        raise InputError(f"cannot listen on {address}:{port}: {error.strerror}") from None
