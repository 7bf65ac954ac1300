"""The faults. Each waits until it has bitten, where that can be seen, and then undoes what it did."""

import threading
import time

from benchmarks.faults.site import SERVER_PORTS
from firsthand_ledger.database import connected


def kill_server(site, rng):
    """Half the time both, so that the clients have to spool."""
    victims = rng.sample(site.servers, rng.randint(1, 2))
    for server in victims:
        server.kill()
    for server in victims:
        server.start()
    site.wait_for_servers()


def kill_sealer(site, rng):
    """Kills the elected server after it has signed a checkpoint and before it commits."""
    stuck = """SELECT application_name FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND starts_with(query, 'INSERT INTO firsthand.unstamped')"""
    with connected(site.url()) as connection, connection.transaction():
        # A step of the database's clock can set these off at once, and the lock would go with the session.
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0")
        connection.execute("LOCK firsthand.unstamped IN SHARE MODE")
        sealer = site.servers[SERVER_PORTS.index(int(site.wait(lambda: site.ask(stuck))))]
        sealer.kill()
    sealer.start()
    site.wait_for_servers()


def kill_postgres(site, rng):
    site.database.node.kill()
    time.sleep(rng.uniform(0, 1))
    site.database.node.start()


def kill_client(site, rng):
    """Half the time while the ledger is silent, so that it dies with events in its spool."""
    number = rng.randrange(len(site.clients))
    if rng.random() < 0.5:
        spool = site.client_disk.path / str(number)
        _silence_servers(site, until=lambda: any(spool.rglob("*.spool")))
    site.clients[number].kill()
    _cut(site.server_relays)
    site.clients[number].start()


def cut_power(site, rng):
    """A client's machine goes dark, at a time when its spool alone holds some acknowledged events."""
    number = rng.randrange(len(site.clients))
    while not _cut_power_once(site, number, rng):
        site.wait_until_recovered()


def _cut_power_once(site, number, rng):
    """Returns whether any event was at risk. A client that is opening a run has nothing to spool."""
    _refuse(site.server_relays, True)
    seen, deadline = len(site.journal(number)), time.monotonic() + 3
    site.wait(lambda: len(site.journal(number)) > seen + 1 or time.monotonic() > deadline)
    time.sleep(rng.uniform(0, 0.3))
    site.clients[number].kill()
    at_risk = site.only_spooled(number)
    site.only_spooled_at_power_cuts += at_risk
    site.platters[number].cut(site.client_disk.path / str(number), rng)
    _refuse(site.server_relays, False)
    site.clients[number].start()
    return at_risk > 0


def cut_connections(site, rng):
    _cut(rng.choice([site.server_relays, site.database_relays, site.server_relays + site.database_relays]))


def lose_acknowledgement(site, rng):
    """Between server and client, or between PostgreSQL and the server."""
    relays = rng.choice([site.server_relays, site.database_relays])
    while True:
        for relay in relays:
            relay.losing_replies = True
        before = site.committed()
        time.sleep(0.3)
        bitten = site.committed() > before
        _cut(relays)
        if bitten:
            return
        site.wait_until_recovered()


def fill_database_disk(site, rng):
    def refusals():
        return site.database.log.read_bytes().count(b"No space left")

    before = refusals()
    with site.database_disk.full():
        site.wait(lambda: refusals() > before)
        time.sleep(rng.uniform(0, 1))
    site.database.node.start()  # It stops if it could not write its WAL.


def fill_spool_disk(site, rng):
    """With the ledger cut off, so that events have nowhere to go."""

    def refusals():
        return sum(client.log.read_bytes().count(b"no room") for client in site.clients)

    before = refusals()
    with site.client_disk.full():
        while refusals() == before:
            _silence_servers(site, until=lambda: refusals() > before)
            _cut(site.server_relays)
            time.sleep(0.5)


def step_clock(site, rng):
    """The clock stays wrong until the next step."""
    site.clocks[rng.choice(sorted(site.clocks))].set(rng.choice([-1, 1]) * rng.choice([5, 3600, 86400 * 400]))
    time.sleep(1.2)  # libfaketime looks once a second.


def stall_authority(site, rng):
    released = threading.Event()
    _spoil_authority(site, lambda response: released.wait() and response, rng.choice([0.5, 5.5]))
    released.set()


def corrupt_authority(site, rng):
    replayed = site.authority.local.stamp(bytes(32), 1)
    spoilers = [
        lambda response: response[:-4] + bytes(4),
        lambda response: response[: len(response) // 2],
        lambda response: replayed,
        lambda response: (500, {}, b"down"),
    ]
    _spoil_authority(site, rng.choice(spoilers), 0.5)


def fail_over(site, rng):
    site.database.fail_over()


def _cut(relays):
    for relay in relays:
        relay.cut()


def _refuse(relays, refusing):
    for relay in relays:
        relay.refusing = refusing
    _cut(relays)


def _silence_servers(site, until):
    for relay in site.server_relays:
        relay.losing_replies = True
    deadline = time.monotonic() + 6  # A client that is opening a run has nothing to spool.
    site.wait(lambda: until() or time.monotonic() > deadline)


def _spoil_authority(site, spoil, seconds):
    """Appends have to go on meanwhile."""
    site.authority.spoiled.clear()
    site.authority.spoil = spoil
    site.wait(site.authority.spoiled.is_set)
    before = site.committed()
    time.sleep(seconds)
    site.wait(lambda: site.committed() > before)
    site.authority.spoil = None


ON_ONE_DATABASE = (
    kill_server,
    kill_sealer,
    kill_postgres,
    kill_client,
    cut_power,
    cut_connections,
    lose_acknowledgement,
    fill_database_disk,
    fill_spool_disk,
    step_clock,
    stall_authority,
    corrupt_authority,
)
